"""Open3D, an optional dependency."""

import importlib
import sys
from typing import Any

from pcac_plugin.runtime import lazy


def import_open3d() -> Any:
    """The `open3d` module, from either of its distributions."""
    try:
        # The hook calls this from inside Open3D's own import, where waiting for `lazy`'s lock could deadlock.
        return importlib.import_module("open3d") if "open3d" in sys.modules else lazy.load("open3d")
    except ModuleNotFoundError as error:
        if error.name == "open3d":
            raise ModuleNotFoundError("this needs Open3D: pip install open3d (or open3d-cpu)", name="open3d") from None
        raise
