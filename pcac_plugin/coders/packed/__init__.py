"""Floats that a splat format unpacked from small integers, coded exactly as those integers (spec/packed.md)."""
