"""Bayesian optimisation, and the study of how calibration bears on its regret."""
