"""The shape models: their quality (__main__), the paper's comparisons (paper) and the speed of a search (search)."""
