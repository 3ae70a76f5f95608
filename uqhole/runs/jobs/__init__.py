"""Resumable jobs, here or on a cluster."""
