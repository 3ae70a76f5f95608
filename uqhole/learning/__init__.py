"""Fitting in memory, with no config and no folder, and scikit-learn's interface on top of that."""
