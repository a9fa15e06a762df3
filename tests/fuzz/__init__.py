"""A differential fuzzer: random Parquet tables, compared by pudl_diff and by a reference."""
