"""Rows and hashes that may exceed the memory budget, kept in scratch files."""
