"""The study of model size × data size: what to run, and what the results mean."""
