"""The aggregates that charts render. Their size doesn't depend on the row count."""
