"""One method a file, and nothing else. What they share is in ``base``."""
