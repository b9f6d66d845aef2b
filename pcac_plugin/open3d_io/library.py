"""Open3D, an optional dependency."""

from typing import Any


def import_open3d() -> Any:
    """The `open3d` module, from either of its distributions."""
    try:
        import open3d
    except ModuleNotFoundError as error:
        if error.name == "open3d":
            raise ModuleNotFoundError("this needs Open3D: pip install open3d (or open3d-cpu)", name="open3d") from None
        raise
    return open3d
