"""What kind of change it was, where, and whether it was expected."""
