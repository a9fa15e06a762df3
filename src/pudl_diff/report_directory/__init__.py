"""Write and read the files of one report."""
