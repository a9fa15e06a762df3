"""The changes that several tables share."""
