"""Turning a table's texts into inputs."""
