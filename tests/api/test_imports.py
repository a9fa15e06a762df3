"""The libraries that the API loads."""

import subprocess
import sys

import polars as pl

_SCRIPT = """
import sys, pudl_diff
result = pudl_diff.compare_datasets(*sys.argv[1:])
print(result.verdict, *sys.modules)
"""


def test_compare_datasets_of_equal_files_imports_no_unused_library(tmp_path):
    roots = tmp_path / "left", tmp_path / "right"
    for root in roots:
        pl.DataFrame({"a": [1]}).write_parquet(root / "table.parquet", mkdir=True)
    output = subprocess.check_output([sys.executable, "-c", _SCRIPT, *roots], text=True)
    verdict, *modules = output.split()
    assert verdict == "parity"
    assert not {"polars", "pandas", "pyarrow.compute", "fsspec", "jinja2", "scipy"} & {*modules}
