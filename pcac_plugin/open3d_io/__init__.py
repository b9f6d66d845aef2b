"""The Open3D plugin. Its modules load on first use, so that `pcac --help` does not pay for them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcac_plugin.open3d_io.convert import from_open3d, to_open3d
    from pcac_plugin.open3d_io.files import read_point_cloud, write_point_cloud
    from pcac_plugin.open3d_io.patching import register, unregister

__all__ = ["from_open3d", "read_point_cloud", "register", "to_open3d", "unregister", "write_point_cloud"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "convert" if name.endswith("open3d") else "files" if name.endswith("cloud") else "patching"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
