// Searching the differing rows of all tables, for `#filter=TEXT` without a table.
