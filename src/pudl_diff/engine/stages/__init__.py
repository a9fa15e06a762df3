"""The stages of the pipeline, and the algorithms that only one stage uses."""
