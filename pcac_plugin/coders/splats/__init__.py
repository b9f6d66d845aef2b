"""Gaussian splats, each with steps that suit its effect on the picture (spec/splats.md)."""
