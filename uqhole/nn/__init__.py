"""Backbones, layers and likelihoods."""
