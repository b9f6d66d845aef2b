"""Lossy geometry: a voxel surface as coarse cells, which a network fills with voxels again (spec/upsampling.md)."""
