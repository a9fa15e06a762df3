"""Read Parquet tables: footers, types, and decoding into bounded frames."""
