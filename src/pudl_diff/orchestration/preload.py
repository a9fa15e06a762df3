"""The last of a forkserver's `preload_modules`. Importing it warms up the process."""

from pudl_diff.orchestration.warm_up import warm_up_process

warm_up_process()
