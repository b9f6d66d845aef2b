"""The exact coder of the instant effort: NumPy predicts, and Zstandard codes planes of bytes (spec/planes.md)."""
