"""What a scan's header says of its points, worked out as they are written."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pcac_plugin.formats.e57 import tree
from pcac_plugin.formats.e57.prototype import COLORS, Prototype
from pcac_plugin.formats.e57.tables import Block, Extents

# For each element of a header, the names that it gives the least and the greatest value of a field.
_BOUNDS = {
    "cartesianBounds": {f"cartesian{axis.upper()}": (f"{axis}Minimum", f"{axis}Maximum") for axis in "xyz"},
    "sphericalBounds": {
        "sphericalRange": ("rangeMinimum", "rangeMaximum"),
        "sphericalElevation": ("elevationMinimum", "elevationMaximum"),
        "sphericalAzimuth": ("azimuthStart", "azimuthEnd"),
    },
}
_LIMITS = {  # unlike bounds, these describe the scanner, so they need only hold the values
    "indexBounds": {f"{name}Index": (f"{name}Minimum", f"{name}Maximum") for name in ("row", "column", "return")},
    "intensityLimits": {"intensity": ("intensityMinimum", "intensityMaximum")},
}
_SAME = 1e-7  # of a scan's size: extents that differ less are of the same points, moved there and back
_LINES = "pointGroupingSchemes"


class ScanHeader:
    """The source's header, or a new one. `add` takes each block that is written, and `finished` gives the result."""

    def __init__(self, source: dict[str, Any], facts: dict[str, Any]) -> None:
        self._source, self._facts = source, facts
        self._extents, self._count = Extents(), 0
        self._line_field = source.get(_LINES, {}).get("groupingByLine", {}).get("idElementName")
        self._line_ids: list[np.ndarray] = []  # of each run of points that lie in one line
        self._line_starts: list[np.ndarray] = []

    def add(self, block: Block, count: int) -> None:
        self._extents.add(block)
        if (ids := block.get(self._line_field or "")) is not None:
            starts = np.flatnonzero(np.r_[True, ids[1:] != ids[:-1]])
            self._line_ids.append(ids[starts])
            self._line_starts.append(starts + self._count)
        self._count += count

    def finished(self, prototype: Prototype, color_limits: list[float] | None) -> dict[str, Any]:
        """The header's elements besides the points, which were written with this prototype."""
        new = {_LINES: self._lines()}
        if color_limits:
            ends = {name: (f"{name}Minimum", f"{name}Maximum") for name in COLORS}
            new["colorLimits"] = _named(ends, dict.fromkeys(COLORS, color_limits))
        for element, ends in () if self._is_unchanged() else _BOUNDS.items():
            new[element] = {key: float(value) for key, value in _named(ends, self._extents).items()}
        former = self._facts.get("prototype", {})
        restated = {name for name, encoding in prototype.items() if encoding.as_fact() != former.get(name)}
        for element, ends in _LIMITS.items():
            if element in self._source or restated & ends.keys():
                new[element] = _widened(self._stated_limits(element), _named(ends, self._extents))
        kept = {key: value for key, value in self._source.items() if key != "points" and key not in new}
        return kept | {key: value for key, value in new.items() if value}

    def _is_unchanged(self) -> bool:
        former = self._facts.get("extents")
        if not former or self._count != self._source.get("points") or not former.keys() <= self._extents.keys():
            return False
        before, now = np.array([former[name] for name in former]), np.array([self._extents[name] for name in former])
        return bool((np.abs(now - before) <= _SAME * np.abs(before).max()).all())

    def _stated_limits(self, element: str) -> dict[str, Any]:
        """The source's. Intensities without any keep those that the reader found, or 0 and 1 if they are fractions."""
        if element in self._source or element != "intensityLimits":
            return self._source.get(element, {})
        low, high = self._extents.get("intensity", [0, 0])
        are_fractions = isinstance(high, float) and low >= 0 and high <= 1
        limits = self._facts.get("intensity_limits") or ([0.0, 1.0] if are_fractions else [low, high])
        return _named(_LIMITS[element], {"intensity": limits})

    def _lines(self) -> dict[str, Any]:
        """The table of where each line starts, if the source had one and each line's points still lie together."""
        if not self._line_ids:
            return {}
        ids, starts = np.concatenate(self._line_ids), np.concatenate(self._line_starts)
        is_new = np.r_[True, ids[1:] != ids[:-1]]  # a line may go on in the next block
        ids, starts = ids[is_new], starts[is_new]
        if len(np.unique(ids)) < len(ids):
            return {}
        groups = {"idElementValue": ids, "startPointIndex": starts, "pointCount": np.diff(starts, append=self._count)}
        return {"groupingByLine": {"idElementName": self._line_field, "groups": {tree.RECORDS: groups}}}


def _widened(stated: dict[str, Any], found: dict[str, Any]) -> dict[str, Any]:
    """Limits that hold what was found. One that only the rounding to float32 has passed stays."""
    limits = found | stated
    for key, value in found.items():
        is_past = value < limits[key] if key.endswith("Minimum") else value > limits[key]
        if is_past and not math.isclose(value, limits[key], rel_tol=_SAME):
            limits[key] = value
    return limits


def _named(ends: dict[str, tuple[str, str]], extents: dict[str, list[float]]) -> dict[str, Any]:
    return {
        end: value for name in ends if name in extents for end, value in zip(ends[name], extents[name], strict=True)
    }
