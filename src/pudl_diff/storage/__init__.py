"""Byte-level access to local files, object stores and HTTP servers."""
