"""A prototype: the fields of the records in an E57 table, such as a scan's points, and how each is stored."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pye57 import libe57
from pye57.utils import get_fields, get_node

from pcac_plugin.model.errors import UnsupportedError

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
STATES = {CARTESIAN: "cartesianInvalidState", SPHERICAL: "sphericalInvalidState"}  # 1: a direction alone; 2: nothing
COLORS = ("colorRed", "colorGreen", "colorBlue")
INVALID_COORDINATES = "invalid_coordinates"  # the attribute with what is stored for points that have no position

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

    def as_fact(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value != self._field_defaults.get(key)}


Prototype = dict[str, Encoding]  # by path


def read(table: Any) -> Prototype:
    return dict(_leaves(libe57.StructureNode(table.prototype())))


def coordinates_of(prototype: Prototype) -> tuple[str, str, str]:
    """The fields that give a scan's positions."""
    for axes in STATES:
        if all(name in prototype for name in axes):
            return axes
    raise UnsupportedError("a scan has neither Cartesian nor spherical coordinates")


def plain_name(path: str) -> str:
    """A field's name outside E57: "rowIndex" is "row_index"."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[:/]", "_", path.removeprefix("nor:")).lower()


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
