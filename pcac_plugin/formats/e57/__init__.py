"""E57, through pye57's binding of libE57Format. Its convenience layer narrows fields, so it is not used."""

import importlib.util
import platform

from pcac_plugin.model.errors import UnsupportedError

if importlib.util.find_spec("pye57") is None:
    raise UnsupportedError(
        f"E57 files need the package pye57, which is not installed ({platform.system()} on {platform.machine()}). "
        "It comes ready-made for Linux and Windows on x86-64 and for macOS on ARM. Elsewhere, "
        "`pip install pye57` builds it, given a C++ compiler and Xerces-C (libxerces-c-dev)"
    )

from pcac_plugin.formats.e57.reader import count_points, read
from pcac_plugin.formats.e57.writer import write

__all__ = ["count_points", "read", "write"]
