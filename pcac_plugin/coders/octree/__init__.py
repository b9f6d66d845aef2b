"""Voxels, by a learned coder (spec/octree.md)."""
