"""Draws figures from arrays and tables."""
