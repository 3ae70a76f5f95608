"""The verdict itself on trial: simulated grids whose right answer is known."""
