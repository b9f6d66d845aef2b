"""Store point clouds exactly, or with chosen colour loss, in the .pcac format.

Each public name is imported on first use, so that importing the package costs nothing.
"""

# ruff: noqa: F401

import importlib
from typing import TYPE_CHECKING, Any

from pcac_plugin.runtime.lazy import importing

if TYPE_CHECKING:
    from pcac_plugin.analysis.metrics import Comparison, compare
    from pcac_plugin.api.convert import Conversion, convert, convert_many
    from pcac_plugin.api.files import decode, encode, info, open, read, write
    from pcac_plugin.coders.paper.search import RadiusSearch, search_radius
    from pcac_plugin.container.summary import Info
    from pcac_plugin.model.cloud import Cloud
    from pcac_plugin.model.errors import CorruptError, DataLossError, LimitError, PcacError, UnsupportedError
    from pcac_plugin.model.options import Options
    from pcac_plugin.numerics.graph.laplacian_learning import learn_laplacian
    from pcac_plugin.open3d_io import from_open3d, read_point_cloud, register, to_open3d, unregister, write_point_cloud
    from pcac_plugin.pipeline.reader import Reader
    from pcac_plugin.pipeline.repair import Report, recover, verify
    from pcac_plugin.pipeline.writer import Writer
    from pcac_plugin.runtime.tasks import dask_executor

_PUBLIC = {
    "api": ("decode", "encode", "info", "open", "read", "write"),
    "attributes.paper.search": ("RadiusSearch", "search_radius"),
    "cloud": ("Cloud",),
    "container.summary": ("Info",),
    "errors": ("CorruptError", "DataLossError", "LimitError", "PcacError", "UnsupportedError"),
    "graph.laplacian_learning": ("learn_laplacian",),
    "metrics": ("Comparison", "compare"),
    "open3d_io": ("from_open3d", "read_point_cloud", "register", "to_open3d", "unregister", "write_point_cloud"),
    "options": ("Options",),
    "streaming.convert": ("Conversion", "convert", "convert_many"),
    "streaming.reader": ("Reader",),
    "streaming.repair": ("Report", "recover", "verify"),
    "streaming.writer": ("Writer",),
    "tasks": ("dask_executor",),
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with importing:
        module = importlib.import_module(f"{__name__}.{_MODULE_OF[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULE_OF})
