"""The inputs and outputs of the marimo notebook."""
