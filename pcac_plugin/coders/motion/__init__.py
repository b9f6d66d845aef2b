"""Prediction of a frame of voxel video from the frame before, moved block by block (spec/motion.md)."""
