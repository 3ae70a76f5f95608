"""What to do with uncertainty: which rows to hand to a person, which to label, and when to worry."""
