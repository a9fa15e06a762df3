"""`python -m pudl_diff` is the `pudl_diff` command."""

from pudl_diff.cli.diff import main

main()
