"""Search for the mapping from old to new values that explains most of a table's difference.

`keys` aligns rows by their values and maps the key. `values` aligns them by key and maps the other
columns. Both screen the profile's sample before `rows` reads the tables.
"""
