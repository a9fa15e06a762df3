"""Timings of whole processes, side by side. `make benchmark` runs them."""
