"""A prototype: the fields of the records in an E57 table, such as a scan's points, and how each is stored."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pye57 import libe57
from pye57.utils import get_fields, get_node

from pcac_plugin.formats import fields
from pcac_plugin.formats.job import exactly
from pcac_plugin.model.errors import UnsupportedError

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
# The field that marks a point as valid (0), a direction without a range (1) or nothing at all (2).
STATES: dict[tuple[str, ...], str] = {CARTESIAN: "cartesianInvalidState", SPHERICAL: "sphericalInvalidState"}
COLORS = ("colorRed", "colorGreen", "colorBlue")
NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
INVALID_COORDINATES = "invalid_coordinates"  # the attribute with what is stored for points that have no position

NOTES = "pcac:notes"  # the root's element for metadata that E57 has no place for
STYLE = fields.NameStyle(r"[^A-Za-z0-9_%-]")  # what an XML name holds; "%" is then written as "."

_OWN_PREFIX = "pcac:"  # of the fields that E57 does not know
_FLAGS = ("isIntensityInvalid", "isColorInvalid", "isTimeStampInvalid")
_INDICES = ("rowIndex", "columnIndex", "returnIndex", "returnCount")
_STANDARD = ("intensity", "timeStamp", *_INDICES, *_FLAGS)
_INT64 = np.iinfo(np.int64)
_BOUNDS_SLACK = 1e-6  # writers state the limits of float32 values before they round them
_UNBOUNDED = 2.0**31 - 1  # a range that reaches this far is that of a type, not of the values


class Encoding(NamedTuple):
    """How one field is stored. A scaled field's limits are those of its integers."""

    kind: str  # "integer", "scaled", "single" or "double"
    minimum: float = -sys.float_info.max
    maximum: float = sys.float_info.max
    scale: float = 1.0
    offset: float = 0.0

    @property
    def dtype(self) -> np.dtype:
        """A type that holds every value."""
        if self.kind == "integer":
            return np.min_scalar_type(self.maximum if self.minimum >= 0 else min(self.minimum, -self.maximum - 1))
        return np.dtype(np.float32 if self.kind == "single" else np.float64)

    def limits(self) -> list[float] | None:
        """The least and the greatest value, if the encoding sets any."""
        if max(-self.minimum, self.maximum) >= _UNBOUNDED:
            return None
        return sorted(limit * self.scale + self.offset for limit in (self.minimum, self.maximum))

    def held(self, values: np.ndarray, tolerance: np.ndarray) -> np.ndarray | None:
        """The nearest values that can be stored, or None if any lies further off than its tolerance."""
        if self.kind != "scaled" and not tolerance.any():
            held = exactly(values, self.dtype)
        else:
            with np.errstate(all="ignore"):
                held = self._nearest(values.astype(np.float64), tolerance)
                slack = 2 * np.spacing(np.abs(held) + abs(self.offset)) if self.kind == "scaled" else 0
                is_near = np.abs(held - values) <= tolerance + slack
            if not (is_near | (held == values) | (np.isnan(held) & np.isnan(values))).all():
                return None
        return held if held is not None and self._is_in_range(held) else None

    def to_stored(self, held: np.ndarray) -> np.ndarray:
        return np.rint((held - self.offset) / self.scale) if self.kind == "scaled" else held

    def _nearest(self, values: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        if self.kind in ("integer", "scaled"):
            whole = np.fmin(np.fmax(np.rint((values - self.offset) / self.scale), self.minimum), self.maximum)
            return (whole * self.scale + self.offset).astype(self.dtype)
        is_zero = (np.abs(values) <= tolerance) & np.isfinite(tolerance)
        return np.where(is_zero, 0, values).astype(self.dtype)

    def _is_in_range(self, held: np.ndarray) -> bool:
        if self.kind == "scaled" or not held.size or (self.kind != "integer" and self.limits() is None):
            return True
        slack = 0 if self.kind == "integer" else _BOUNDS_SLACK * max(-self.minimum, self.maximum)
        return not (held.min().item() < self.minimum - slack or held.max().item() > self.maximum + slack)

    def as_fact(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value != self._field_defaults.get(key)}


Prototype = dict[str, Encoding]  # by path


def read(table: Any) -> Prototype:
    return dict(_leaves(libe57.StructureNode(table.prototype())))


def coordinates_of(prototype: Prototype) -> tuple[str, ...]:
    """The fields that give a scan's positions."""
    for axes in STATES:
        if all(name in prototype for name in axes):
            return axes
    raise UnsupportedError("a scan has neither Cartesian nor spherical coordinates")


def plain_name(path: str) -> str:
    """A field's name outside E57: "rowIndex" is "row_index"."""
    if path.startswith(_OWN_PREFIX):
        return path.removeprefix(_OWN_PREFIX).removeprefix("_").replace(".", "%")
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[:/]", "_", path.removeprefix("nor:")).lower()


def path_for(field: fields.FileField, source_paths: Iterable[str]) -> str:
    """The inverse of `plain_name`. A field that neither E57 nor the source knows is in an extension of our own."""
    if field.attribute == "normals" and field.name in STYLE.normals:
        return NORMALS[field.place[0]]
    standard = [path for path in _STANDARD if field.dtype.kind in "biu" or path not in (*_INDICES, *_FLAGS)]
    name = field.name.replace("%", ".")
    own = _OWN_PREFIX + (name if name[0].isalpha() else f"_{name}")
    return next((path for path in (*source_paths, *standard) if plain_name(path) == field.name), own)


def encoding_for(path: str, dtype: np.dtype) -> Encoding:
    """One that holds any value of a type, and that is read as that type."""
    if dtype.kind == "f":
        return Encoding("single" if dtype.itemsize <= 4 else "double")
    if dtype.kind == "b" or path in _FLAGS:
        return Encoding("integer", 0, 1)
    return Encoding("integer", np.iinfo(dtype).min, min(np.iinfo(dtype).max, _INT64.max))


def node_for(image: Any, encoding: Encoding) -> Any:
    kind, minimum, maximum, scale, offset = encoding
    example = min(max(0, minimum), maximum)  # a prototype's value means nothing, but must be in range
    if kind == "integer":
        return libe57.IntegerNode(image, example, minimum, maximum)
    if kind == "scaled":
        return libe57.ScaledIntegerNode(image, example, minimum, maximum, scale, offset)
    if kind == "double":
        return libe57.FloatNode(image, example, libe57.E57_DOUBLE, minimum, maximum)
    minimum, maximum = max(minimum, libe57.E57_FLOAT_MIN), min(maximum, libe57.E57_FLOAT_MAX)
    return libe57.FloatNode(image, example, libe57.E57_SINGLE, minimum, maximum)


def _leaves(structure: Any, prefix: str = "") -> Iterator[tuple[str, Encoding]]:
    for name in get_fields(structure):
        node = get_node(structure, name)
        if isinstance(node, libe57.StructureNode):
            yield from _leaves(node, f"{prefix}{name}/")
        elif isinstance(node, libe57.IntegerNode):
            yield prefix + name, Encoding("integer", node.minimum(), node.maximum())
        elif isinstance(node, libe57.ScaledIntegerNode):
            yield prefix + name, Encoding("scaled", node.minimum(), node.maximum(), node.scale(), node.offset())
        elif isinstance(node, libe57.FloatNode):
            kind = "single" if node.precision() == libe57.E57_SINGLE else "double"
            yield prefix + name, Encoding(kind, node.minimum(), node.maximum())
        else:
            raise UnsupportedError(f"the point field {name!r} is not a number")
