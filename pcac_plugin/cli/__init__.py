"""The `pcac` command (docs/cli.md). Its modules import nothing heavy until a command runs."""

from pcac_plugin.cli.program import main, pcac

__all__ = ["main", "pcac"]
