"""Infer which removed and added rows are the same row, with a reassigned key or a few edits.

`collection` retains the unmatched rows, `serials` finds the row numbers that are no evidence,
`matching` proposes pairs, `evidence` rejects those that chance could explain, and `inference`
profiles the rest.
"""
