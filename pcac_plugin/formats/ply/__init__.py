"""PLY: ASCII and both byte orders, with every property and element."""

from pcac_plugin.formats.ply.reader import count_points, read
from pcac_plugin.formats.ply.writer import write

__all__ = ["count_points", "read", "write"]
