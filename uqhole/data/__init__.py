"""The DataModule and its sources."""
