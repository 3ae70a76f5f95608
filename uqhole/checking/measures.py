"""What a check scores predictions by, and what its answer calls each."""

MEASURES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "r2": "R²"}
