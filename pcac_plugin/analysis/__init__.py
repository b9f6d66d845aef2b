"""Measuring and showing clouds: comparisons, rate-distortion curves and pictures."""
