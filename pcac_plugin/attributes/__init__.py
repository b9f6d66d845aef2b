"""Coders of colours and other attributes."""
