"""Stored results to one HTML page."""
