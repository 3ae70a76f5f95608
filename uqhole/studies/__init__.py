"""The studies: what each runs, what its results mean, and its report."""
