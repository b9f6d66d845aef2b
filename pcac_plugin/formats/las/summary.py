"""What a LAS header says of all its points: their counts by return, bounds, time range and extra bytes' limits.

Writers state these loosely, wrongly or not at all, and a file should come back as it was. So the source's figures
stay while the points' true ones are those of the source, which a reader that sees all the points at once records
as a checksum. Without one, a figure stays if the count is the same and no edit can have made it stale.
"""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from pcac_plugin.formats.las import extras
from pcac_plugin.formats.las.points import Slot

_ROUNDING_STEPS = 16  # by which a writer may have rounded its bounds outwards; RiSCAN's lie up to 10 out
LEGACY_MAX_POINTS = 2**32 - 1


class RecordSummary:
    """The true figures of some records."""

    def __init__(self, standard: list[Slot], extra: list[Slot], scale: Any, offset: Any) -> None:
        self._scale, self._offset = np.array(scale, float), np.array(offset, float)
        self._returns = next(slot for slot in standard if slot.name == "return_number")
        self._limited = [slot for slot in extra if any(limit is not None for limit in extras.stated_limits(slot))]
        tracked = [slot for slot in standard if slot.name in ("X", "Y", "Z", "gps_time")] + self._limited
        self._tracked = [(slot, extras.no_data(slot)) for slot in tracked]
        self._limits: dict[str, np.ndarray] = {}  # by slot: the least and the greatest stored number
        self._by_return = np.zeros(16, np.int64)

    @property
    def count(self) -> int:
        return int(self._by_return.sum())

    def add(self, records: np.ndarray) -> None:
        self._by_return += np.bincount(self._returns.numbers(records), minlength=16)
        for slot, no_data in self._tracked:
            numbers = slot.numbers(records)
            if no_data is not None:
                numbers = numbers[(numbers != no_data).reshape(len(numbers), -1).any(axis=1)]
            if len(numbers):
                limits = _limits_of(np.ascontiguousarray(numbers))
                self._limits[slot.name] = _limits_of(np.concatenate([limits, self._limits.get(slot.name, limits)]))

    def bounds(self) -> np.ndarray:
        """The least and the greatest x, y and z, of shape (2, 3)."""
        integers = np.column_stack([self._limits.get(name, [0, 0]) for name in "XYZ"])
        with np.errstate(all="ignore"):
            return np.sort(integers * self._scale + self._offset, axis=0) if self.count else np.zeros((2, 3))

    def time_range(self) -> tuple[float, float]:
        first, last = np.nan_to_num(self._limits.get("gps_time", np.zeros(2))).tolist()
        return first, last

    def checksum(self) -> int:
        figures = [
            self._by_return,
            self.bounds(),
            *(self._limits[name] for name in sorted(self._limits.keys() - {*"XYZ"})),
        ]
        return zlib.crc32(b"".join((np.nan_to_num(part).astype("<f8") + 0).tobytes() for part in figures))

    def is_unchanged(self, facts: dict[str, Any]) -> bool:
        return facts.get("summary_checksum") == self.checksum()

    def fill(self, fixed: np.ndarray, facts: dict[str, Any]) -> None:
        """Set the counts and bounds of a header that has those of the source."""
        is_unchanged, may_be_unchanged = self.is_unchanged(facts), self._may_be_unchanged(facts)
        true_bounds = self.bounds()[::-1].T
        with np.errstate(all="ignore"):
            margins = (fixed["bounds"] - true_bounds) * [1, -1] / np.abs(self._scale)[:, None]  # in steps
        is_tight = may_be_unchanged and (margins <= _ROUNDING_STEPS).all()
        if not ((is_unchanged or is_tight) and (margins >= -1).all()):
            fixed["bounds"] = true_bounds
        stays_omitted = facts.get("omits_return_counts") and (is_unchanged or may_be_unchanged)
        by_return = self._by_return[1:] * (not stays_omitted)
        fixed["count"], fixed["by_return"] = self.count, by_return
        if self.count <= LEGACY_MAX_POINTS and (fixed["version"][1] < 4 or facts.get("has_legacy_counts")):
            fixed["legacy_count"], fixed["legacy_by_return"] = self.count, by_return[:5]

    def new_descriptors(self, facts: dict[str, Any]) -> dict[bytes, bytes]:
        """For each descriptor of extra bytes whose limits may be stale, one with the true limits."""
        if self.is_unchanged(facts):
            return {}
        return {
            slot.descriptor: extras.with_limits(slot, self._limits.get(slot.name, np.zeros((2, *slot.dtype.shape))))
            for slot in self._limited
            if not (self._may_be_unchanged(facts) and _has_nominal_limits(slot))
        }

    def _may_be_unchanged(self, facts: dict[str, Any]) -> bool:
        return "summary_checksum" not in facts and self.count == facts.get("count", 0)


def _limits_of(numbers: np.ndarray) -> np.ndarray:
    """NaN is passed over."""
    with np.errstate(invalid="ignore"):
        return np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])


def _has_nominal_limits(slot: Slot) -> bool:
    """Whether the limits span nothing, as laspy's do, or the whole type. Then they never were of the points."""
    low, high = extras.stated_limits(slot)
    if low is None or high is None:
        return False
    whole = (np.finfo if slot.dtype.base.kind == "f" else np.iinfo)(slot.dtype.base)
    return bool(((low >= high) | ((low <= whole.min) & (high >= whole.max))).all())
