"""PCD: ASCII, binary and binary_compressed, with packed colour, organised grids and the viewpoint.

pypcd4 checks and composes the header. The rows are handled here, because its own code rounds ASCII to ten decimals,
accepts short files, and lays out compressed fields of several numbers unlike PCL.
"""

from pcac_plugin.formats.pcd.reader import count_points, read
from pcac_plugin.formats.pcd.writer import write

__all__ = ["count_points", "read", "write"]
