"""Gaussian splats as each release of Open3D holds them.

From 0.20 on, the attributes are those of `Cloud`, but `scale` is linear. Open3D 0.19 knows no splats and keeps one
column for each PLY field, so there `scale` is a logarithm. The metadata entry "splat_scale" says which a cloud has.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pcac_plugin.formats.names import group, splat_places
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.splats import are_splats
from pcac_plugin.open3d_io.library import import_open3d

Arrays = dict[str, np.ndarray]


def known_to_open3d() -> bool:
    return hasattr(import_open3d().io.FileGeometry, "CONTAINS_GAUSSIAN_SPLATS")


def from_open3d(arrays: Arrays) -> tuple[Arrays, dict[str, Any]]:
    """The attributes and metadata of a cloud. No value changes."""
    if known_to_open3d():
        return arrays, {"splat_scale": "linear"} if are_splats(arrays) else {}
    if "f_dc_0" in arrays and not {"f_dc", "rot", "scale"} & arrays.keys() and are_splats(joined := _join(arrays)):
        return joined, {"splat_scale": "log"}
    return arrays, {}


def to_open3d(cloud: Cloud) -> Arrays:
    """The cloud's attributes, with splats as the installed Open3D would read them from a PLY."""
    arrays = dict(cloud.attributes)
    held = cloud.metadata.get("splat_scale")
    if held not in ("log", "linear") or "scale" not in arrays:
        return arrays
    wanted, change = ("linear", np.exp) if known_to_open3d() else ("log", np.log)
    if held != wanted:
        with np.errstate(all="ignore"):
            scale = change(arrays["scale"], dtype=np.float64)
            arrays["scale"] = scale.astype(np.result_type(arrays["scale"], np.float32))
    return arrays if known_to_open3d() else _split(arrays)


def _join(arrays: Arrays) -> Arrays:
    joined, column_shape = dict(arrays), (*arrays["f_dc_0"].shape[:1], 1)
    columns = [name for name, values in arrays.items() if values.shape == column_shape]
    for attribute, shape, places in group(columns):
        is_splat = attribute is not None and attribute not in arrays and splat_places(attribute, shape) == places
        if is_splat and len({arrays[name].dtype for name in places}) == 1:
            in_order = [joined.pop(name) for name in sorted(places, key=places.__getitem__)]
            joined[str(attribute)] = np.hstack(in_order).reshape(-1, *shape)
    return joined


def _split(arrays: Arrays) -> Arrays:
    columns: Arrays = {}
    for attribute, values in arrays.items():
        places = splat_places(attribute, values.shape[1:])
        if places and not places.keys() & arrays.keys():
            columns |= {name: values[:, *place, None] for name, place in places.items()}
        else:
            columns[attribute] = values
    return columns
