"""What a study minimises."""
