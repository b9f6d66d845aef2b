"""Neighbours, partitions, Laplacians and their eigenvectors."""
