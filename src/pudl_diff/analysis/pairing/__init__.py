"""Infer which removed and added rows are the same row, with a reassigned key or a few edits.

`collection` retains the unmatched rows, `matching` proposes pairs among them, `evidence` rejects
those that chance could explain, and `inference` profiles the rest.
"""
