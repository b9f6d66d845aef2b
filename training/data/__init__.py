"""Turning public scans and photographs into the codec's training data."""
