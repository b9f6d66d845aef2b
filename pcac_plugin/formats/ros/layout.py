"""The points of a PointCloud2 message: records of `point_step` bytes, with fields at stated offsets.

Every byte is kept. Those that no field covers are padding: the ones that are the same in all points are stored once,
in the layout, and any others as the attribute "padding".
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pcac_plugin.formats import fields, names
from pcac_plugin.formats.job import exactly
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import to_levels, white_level
from pcac_plugin.model.errors import CorruptError, DataLossError

PADDING = "padding"

# PointField's datatypes. The last three are recent, and most programs do not know them.
_TYPES = dict(enumerate(map(np.dtype, ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "?"]), 1))
_DATATYPES = {dtype: datatype for datatype, dtype in _TYPES.items()}
_CHANNELS = ("blue", "green", "red", "alpha")  # of a packed colour, from its lowest byte
_STYLE = fields.NameStyle(normals=("normal_x", "normal_y", "normal_z"))


class PointField(NamedTuple):
    name: str
    offset: int
    datatype: int
    length: int  # ROS calls it count, and some drivers leave it 0 for one number


class _Column(NamedTuple):
    """Where in a record the numbers of one name lie. A packed colour is one field, and a column for each channel."""

    name: str
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    owner: int  # the field's index

    @property
    def end(self) -> int:
        return self.offset + self.dtype.itemsize * math.prod(self.shape)

    def view(self, records: np.ndarray) -> np.ndarray:
        return records[:, self.offset : self.end].view(self.dtype).reshape(len(records), *self.shape)


@dataclass
class PointLayout:
    fields: list[PointField] = field(default_factory=list)
    point_step: int = 0
    is_bigendian: bool = False
    filler: bytes = b""  # a record with the padding that all points share
    varying: Sequence[int] = ()  # the offsets of the other bytes of padding

    def columns(self) -> Iterator[_Column]:
        """A field of an unknown type, or with the name of an earlier one, has none: its bytes count as padding."""
        taken: set[str] = set()
        has_colors = any(group.attribute == "colors" for group in names.group([each.name for each in self.fields]))
        for owner, (name, offset, datatype, length) in enumerate(self.fields):
            if datatype not in _TYPES or name in (*taken, fields.SKIP):
                continue
            dtype = _TYPES[datatype].newbyteorder(">" if self.is_bigendian else "<")
            found = [_Column(name, offset, dtype, (length,) if length > 1 else (), owner)]
            if found[0].end > self.point_step:
                raise CorruptError(f"the field {name!r} ends past the point's {self.point_step} bytes")
            if name in ("rgb", "rgba") and dtype.itemsize == 4 and length <= 1 and not has_colors:
                places = zip(_CHANNELS[: len(name)], (3, 2, 1, 0) if self.is_bigendian else range(4), strict=False)
                found = [_Column(channel, offset + at, np.dtype("u1"), (), owner) for channel, at in places]
                has_colors = True
            yield from (column for column in found if column.name not in taken)
            taken |= {name, *(column.name for column in found)}


def unpack(records: np.ndarray, point_fields: list[PointField], is_bigendian: bool) -> tuple[Cloud, PointLayout]:
    """The cloud in an (N, point_step) array of bytes, and the layout with which `pack` gives those bytes back."""
    layout = PointLayout(point_fields, records.shape[1], is_bigendian)
    columns = list(layout.columns())
    if not columns and not len(records):
        return Cloud(np.empty((0, 3), np.float32)), layout
    cloud, _ = fields.assemble({column.name: column.view(records) for column in columns}, _STYLE)
    is_padding = np.ones(layout.point_step, bool)
    for column in columns:
        is_padding[column.offset : column.end] = False
    padding = records[:, is_padding]
    layout.varying = np.flatnonzero(is_padding)[(padding != padding[:1]).any(axis=0)].tolist()
    is_padding[layout.varying] = False
    layout.filler = (records[:1] * is_padding).tobytes().rstrip(b"\0")
    if layout.varying:
        cloud.attributes[_padding_name(columns)] = records[:, layout.varying]
    return cloud, layout


def pack(cloud: Cloud, former: PointLayout) -> tuple[np.ndarray, PointLayout]:
    """The records of a cloud, and their layout.

    The former fields stay where they were, as long as they hold the cloud's values. New ones come after them.
    """
    if not len(cloud) and not former.fields and not cloud.attributes:
        return np.empty((0, former.point_step), np.uint8), former
    columns = list(former.columns())
    arrays: dict[str | None, np.ndarray] = dict([(None, cloud.positions), *cloud.attributes.items()])
    padding = arrays.pop(_padding_name(columns), None) if former.varying else None
    has_wide_colors = any(column.dtype.itemsize > 1 for column in _by_attribute(columns).get("colors", {}))
    if "colors" in arrays and not has_wide_colors:
        arrays["colors"] = _as_bytes_if_exact(cloud)
    placed = _place_in(columns, arrays)
    gone = {column.owner for column in columns if column not in placed and column.name != "alpha"}
    kept = [each for owner, each in enumerate(former.fields) if owner not in gone]
    layout = PointLayout(kept, former.point_step, former.is_bigendian)
    new_values = _add_fields(layout, arrays)
    records = np.zeros((len(cloud), layout.point_step), np.uint8)
    records[:, : len(former.filler)] = np.frombuffer(former.filler, np.uint8)
    if padding is not None:
        records[:, former.varying] = padding
    values = {column.name: numbers for column, numbers in placed.items()} | new_values
    for column in layout.columns():
        column.view(records)[...] = values.get(column.name, 0)
    return records, layout


def _at(place: names.Index) -> tuple:
    """The index of one number of every point's value."""
    return (slice(None), *place)


def _padding_name(columns: list[_Column]) -> str:
    return PADDING + "_bytes" * any(column.name == PADDING for column in columns)


def _by_attribute(columns: list[_Column]) -> dict[str | None, dict[_Column, names.Index]]:
    """Each attribute's columns, with the place of each in a point's value. None stands for the positions."""
    by_name = {column.name: column for column in columns}
    groups = names.group(list(by_name))
    return {group.attribute: {by_name[name]: place for name, place in group.places.items()} for group in groups}


def _place_in(columns: list[_Column], arrays: dict[str | None, np.ndarray]) -> dict[_Column, np.ndarray]:
    """The numbers for the columns that can hold their attribute exactly. Those attributes are taken out of `arrays`."""
    placed: dict[_Column, np.ndarray] = {}
    for attribute, places in _by_attribute(columns).items():
        [first, *_], array = places, arrays.get(attribute)
        shape = tuple(np.max(list(places.values()), axis=0) + 1) if places[first] else first.shape
        if array is not None and math.prod(array.shape[1:]) == math.prod(shape) and array.dtype.kind != "c":
            array = array.reshape(len(array), *shape)
            parts = {column: exactly(array[_at(place)], column.dtype) for column, place in places.items()}
            if all(part is not None for part in parts.values()):
                placed |= parts  # type: ignore[arg-type]
                del arrays[attribute]
    return placed


def _add_fields(layout: PointLayout, arrays: dict[str | None, np.ndarray]) -> dict[str, np.ndarray]:
    """Give each of the arrays its fields, at the end of the record, and return the numbers of each new column."""
    values: dict[str, np.ndarray] = {}

    def add(name: str, dtype: np.dtype, length: int = 1) -> None:
        if any(each.name == name for each in layout.fields):
            raise DataLossError(f"PointCloud2 cannot hold two fields named {name!r}")
        offset = layout.point_step + -layout.point_step % dtype.itemsize
        layout.fields.append(PointField(name, offset, _DATATYPES[dtype], length))
        layout.point_step = offset + dtype.itemsize * length

    for attribute, array in arrays.items():
        if attribute == "colors" and array.shape[1:] == (3,) and array.dtype == np.uint8:
            add("rgb", np.dtype("f4"))  # as PCL and RViz expect it
            values |= zip(_CHANNELS[2::-1], array.T, strict=True)
            continue
        array = _in_known_type(array, attribute)
        triple = {None: ("x", "y", "z"), "colors": ("r", "g", "b"), "normals": _STYLE.normals}.get(attribute)
        if triple and array.shape[1:] == (3,):
            parts = dict(zip(triple, array.T, strict=True))
        elif array.ndim > 2:
            parts = {"__".join([str(attribute), *map(str, at)]): array[_at(at)] for at in np.ndindex(array.shape[1:])}
        else:
            parts = {str(attribute): array[:, 0] if array.shape[1:] == (1,) else array}
        for name, part in parts.items():
            add(name, part.dtype, math.prod(part.shape[1:]))
        values |= parts
    return values


def _as_bytes_if_exact(cloud: Cloud) -> np.ndarray:
    colors = cloud.attributes["colors"]
    if colors.shape[1:] != (3,) or colors.dtype.kind not in "iuf":
        return colors
    levels, is_exact = to_levels(colors, white_level(colors, cloud.full_color()), 255)
    return levels if is_exact else colors


def _in_known_type(array: np.ndarray, attribute: str | None) -> np.ndarray:
    """64-bit integers take an older type where that is exact, and so do positions, which RViz reads only as float32."""
    own = fields.standard_type(array.dtype)
    preferred = ["f4"] if attribute is None else ["i4", "u4", "f8"] if own.name in ("int64", "uint64") else []
    for dtype in (*map(np.dtype, preferred), own) if own in _DATATYPES else ():
        if (exact := exactly(array, dtype)) is not None:
            return exact
    raise DataLossError(f"PointCloud2 cannot hold {attribute or 'positions'!r}, which is {array.dtype}")
