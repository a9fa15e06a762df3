"""Finding the differences that look like defects, from the two sides of a table alone."""
