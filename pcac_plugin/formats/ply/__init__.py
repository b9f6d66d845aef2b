"""PLY: ASCII and both byte orders, with every property and element."""

from pcac_plugin.formats.ply.reader import read
from pcac_plugin.formats.ply.writer import write

__all__ = ["read", "write"]
