"""Plan a comparison, compare one table, and assemble the report."""
