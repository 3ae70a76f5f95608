"""Scoring predictions that another tool made."""
