"""`pcac shapes`: its commands, and the files that they write."""

from pcac_plugin.cli.shapes.commands import shapes

__all__ = ["shapes"]
