"""Exact fields: columns, with the octree and the colour networks where these are smaller (spec/chunk.md)."""
