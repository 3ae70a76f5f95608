"""Posteriors as plain PyTorch: the Gaussian process, Langevin dynamics and variational layers."""
