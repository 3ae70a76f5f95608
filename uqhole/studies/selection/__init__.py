"""Choosing the rows to label next."""
