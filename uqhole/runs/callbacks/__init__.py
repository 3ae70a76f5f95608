"""What a run adds to its Trainer."""
