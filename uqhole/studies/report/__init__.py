"""Turns stored results into one HTML page."""
