"""Arithmetic that coders share: kernels, entropy coding, networks, space-filling curves and graphs."""
