"""A rules file that covers the differences of a saved report."""
