"""Reproduces the weights that ship in the package."""
