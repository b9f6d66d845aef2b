"""What compiled kernels are built from: the compiler front end and vector arithmetic."""
