"""The objectives that a BO study minimises."""
