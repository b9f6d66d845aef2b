"""Shape embeddings by TreeGCN-ED, for searching, previewing and completing clouds (docs/shapes.md).

Names load on first use, so that searching stored embeddings does not wait for PyTorch.
"""

from pcac_plugin.runtime import lazy

__getattr__, __dir__, __all__ = lazy.exports(__name__, extra="shapes")
