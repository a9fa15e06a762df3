"""A report laid out as text, charts, an HTML page or a notebook."""
