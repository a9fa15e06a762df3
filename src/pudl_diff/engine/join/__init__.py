"""The partitioned join, which resolves every row that no earlier stage did."""
