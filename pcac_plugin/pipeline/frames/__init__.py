"""Many clouds in one file: recordings, data sets and volumetric video (docs/frames.md)."""
