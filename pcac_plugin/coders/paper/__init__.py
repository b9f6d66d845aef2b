"""The paper profile: Peng and Gao's ternary-search blocks and learned Laplacians (docs/paper.md)."""
