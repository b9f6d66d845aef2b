"""How PCL names, types and packs a PCD's fields. Open3D reads nothing else."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator, Mapping

import numpy as np

from pcac_plugin.formats import colors, fields, names
from pcac_plugin.model.cloud import Cloud

STYLE = fields.NameStyle(
    unsafe=fields.NameStyle().unsafe + "|^_$", normals=("normal_x", "normal_y", "normal_z"), reserved="positions$"
)
BANNER = ["# .PCD v0.7 - Point Cloud Data file format"]
PADDING = "_"
COMPRESSED_SIZES = struct.Struct("<II")

_CHANNELS = ("red", "green", "blue", "alpha")
_PACKED_BYTES = ("blue", "green", "red", "alpha")  # lowest first

Column = tuple[str, np.ndarray]


def readable_types(cloud: Cloud, attribute: str | None) -> tuple[str, ...]:
    """The one type for an attribute; none if any will do. Open3D's legacy class reads 64-bit fields as zeros."""
    if attribute == "colors" and colors.has_rgb(cloud):
        return ("u1",)
    is_normals = attribute == "normals" and fields.has_usual_names(cloud, attribute)
    return ("f4",) if is_normals or attribute in (None, "intensity", "curvature") else ()


def find_packing(batches: Iterator[Mapping[str, np.ndarray]]) -> list | None:
    """How a file packs its colours: the field's name, its type and its top byte, or None for that if it is alpha."""
    first = next(batches)
    for name, values in first.items():
        if name.lower() in ("rgb", "rgba") and values.itemsize == 4 and values.ndim == 1:
            tops = (batch[name].view(np.uint32) >> 24 for batch in itertools.chain([first], batches))
            top = None if name.lower() == "rgba" else _only_value(tops)
            if first.keys().isdisjoint(_CHANNELS[: 4 if top is None else 3]):
                return [name, values.dtype.str[1:], top]
    return None


def _only_value(parts: Iterator[np.ndarray]) -> int | None:
    ends = {int(end) for part in parts if len(part) for end in (part.min(), part.max())}
    return max(ends, default=0) if len(ends) < 2 else None


def unpack_colors(columns: Mapping[str, np.ndarray], packing: list) -> dict[str, np.ndarray]:
    """The columns with a byte for each channel in the place of the packed field."""
    packed, _, top = packing
    channels = dict(zip(_PACKED_BYTES, columns[packed][:, None].view(np.uint8).T, strict=True))
    unpacked = {name: channels[name] for name in _CHANNELS[: 4 if top is None else 3]}
    parts = (unpacked if name == packed else {name: values} for name, values in columns.items())
    return {name: values for part in parts for name, values in part.items()}


def usual_packing(cloud: Cloud) -> list:
    alpha = cloud.attributes.get("alpha")
    has_alpha = alpha is not None and alpha.dtype == np.uint8 and alpha.shape[1:] in ((), (1,))
    return ["rgba", "u4", None] if has_alpha else ["rgb", "f4", 0]


def pack_colors(columns: list[Column], packing: list) -> list[Column]:
    name, dtype, top = packing
    by_name = dict(columns)
    [rgb] = [list(found.places) for found in names.group(list(by_name)) if found.attribute == "colors"]
    channels = [by_name.pop(one).astype(np.uint8) for one in reversed(rgb)]
    channels.append(by_name.pop("alpha") if top is None else np.full_like(channels[0], top))
    packed = np.frombuffer(fields.interleave(channels), dtype)
    return [
        (name, packed) if one == rgb[0] else (one, values) for one, values in columns if one in by_name or one == rgb[0]
    ]
