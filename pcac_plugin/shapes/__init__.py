"""Shape embeddings by TreeGCN-ED, for searching, previewing and completing clouds (docs/shapes.md).

Names load on first use, so that searching stored embeddings does not wait for PyTorch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcac_plugin.shapes.embedding import Embedding, stored_embedding
    from pcac_plugin.shapes.finding import search
    from pcac_plugin.shapes.inputs import collect
    from pcac_plugin.shapes.model import Model, load_model
    from pcac_plugin.shapes.sampling import to_shape
    from pcac_plugin.shapes.training import train
    from pcac_plugin.shapes.uses import cluster, complete, describe, embed, from_image, interpolate, preview, store

__all__ = [
    "Embedding",
    "Model",
    "cluster",
    "collect",
    "complete",
    "describe",
    "embed",
    "from_image",
    "interpolate",
    "load_model",
    "preview",
    "search",
    "store",
    "stored_embedding",
    "to_shape",
    "train",
]

_MODULES = ("sampling", "embedding", "finding", "inputs", "model", "uses", "training")  # lightest first


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (_load(module) for module in _MODULES)
    globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


def _load(module: str) -> Any:
    try:
        return importlib.import_module(f"{__name__}.{module}")
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "safetensors"):
            raise
        raise ImportError("shape models need the extra: pip install 'pcac-plugin[shapes]'") from error
