"""Small neural networks in exact integer arithmetic, and their weights."""
