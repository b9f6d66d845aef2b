"""Tables of numbers: XYZ, XYZN, XYZRGB, PTS, CSV and TXT."""

from pcac_plugin.formats.text.reader import read
from pcac_plugin.formats.text.writer import write

__all__ = ["read", "write"]
