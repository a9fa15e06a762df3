"""Renderers of a saved report: terminal, Markdown, HTML and notebook."""
