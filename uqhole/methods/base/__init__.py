"""What every method is, and the two ways to fit one: by gradient steps, or in one call."""
