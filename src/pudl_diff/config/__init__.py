"""Defaults, options, rules and environment variables."""
