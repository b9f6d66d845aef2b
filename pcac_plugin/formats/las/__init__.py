"""LAS, LAZ and COPC. laspy gives the point layouts and lazrs the compression.

The header and its records are kept as they are in the file: laspy's writer would restate dates, counts and records.
"""

from pcac_plugin.formats.las.reader import count_points, read
from pcac_plugin.formats.las.writer import write

__all__ = ["count_points", "read", "write"]
