"""General-purpose code that knows nothing of tables or reports."""
