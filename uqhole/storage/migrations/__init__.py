"""Lifting what earlier releases stored to today's format. Each model keeps the predictions that it had."""

METHOD, RUN, ADAPTER = "uqhole_method", "uqhole", "uqhole_trained"
"""A checkpoint's own keys, which ``storage/checkpoints.py`` describes."""
