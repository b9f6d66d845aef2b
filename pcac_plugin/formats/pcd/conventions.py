"""How PCL names, types and packs a PCD's fields. Open3D reads nothing else."""

from __future__ import annotations

import struct

import numpy as np

from pcac_plugin.formats import colors, fields, names
from pcac_plugin.model.cloud import Cloud

STYLE = fields.Style(
    unsafe=fields.Style().unsafe + "|^_$", normals=("normal_x", "normal_y", "normal_z"), reserved="positions$"
)
BANNER = ["# .PCD v0.7 - Point Cloud Data file format"]
PADDING = "_"
COMPRESSED_SIZES = struct.Struct("<II")

_PACKED_BYTES = ("blue", "green", "red", "alpha")  # lowest first

Column = tuple[str, np.ndarray]


def readable_types(cloud: Cloud, attribute: str | None) -> tuple[str, ...]:
    """The one type for an attribute; none if any will do. Open3D's legacy class reads 64-bit fields as zeros."""
    if attribute == "colors" and colors.has_rgb(cloud):
        return ("u1",)
    is_normals = attribute == "normals" and fields.has_usual_names(cloud, attribute)
    return ("f4",) if is_normals or attribute in (None, "intensity", "curvature") else ()


def unpack_colors(columns: list[Column]) -> tuple[list[Column], list | None]:
    """Split rgb or rgba into bytes. The packing is its name, its type and its top byte, or None if that is alpha."""
    taken = {name for name, _ in columns}
    for at, (name, values) in enumerate(columns):
        if name.lower() in ("rgb", "rgba") and values.itemsize == 4 and values.ndim == 1:
            channels = dict(zip(_PACKED_BYTES, values[:, None].view(np.uint8).T, strict=True))
            top = channels["alpha"]
            is_alpha = name.lower() == "rgba" or (top != top[:1]).any()
            unpacked = [(one, channels[one]) for one in ["red", "green", "blue", "alpha"][: 4 if is_alpha else 3]]
            if taken.isdisjoint(dict(unpacked)):
                packing = [name, values.dtype.str[1:], None if is_alpha else int(top.max(initial=0))]
                return [*columns[:at], *unpacked, *columns[at + 1 :]], packing
    return columns, None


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
