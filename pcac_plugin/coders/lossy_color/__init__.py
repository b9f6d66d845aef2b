"""What the profiles of lossy colour share (spec/lossy-color.md)."""
