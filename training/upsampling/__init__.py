"""The recipe for the network of lossy geometry (docs/models.md)."""
