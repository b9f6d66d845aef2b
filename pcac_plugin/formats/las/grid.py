"""The scale and offset under which positions become LAS's 32-bit integers."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.formats.job import ROUNDING, Job, exactly
from pcac_plugin.formats.las import points
from pcac_plugin.model.errors import DataLossError

_LIMIT = 2**31 - 1
_ROOM_IF_EXACT, _ROOM_IF_ROUNDING = 8, 1024  # times the first batch's extent that later batches may span


class Axis(NamedTuple):
    scale: float
    offset: float

    def integers(self, values: np.ndarray) -> np.ndarray | None:
        """The nearest integers, or None if any is out of range."""
        with np.errstate(all="ignore"):
            whole = np.rint((values.astype(np.float64, copy=False) - self.offset) / self.scale)
        return whole.astype(np.int32) if -_LIMIT - 1 <= whole.min(initial=0) <= whole.max(initial=0) <= _LIMIT else None

    def restores(self, integers: np.ndarray, values: np.ndarray, own_type: bool = True) -> bool:
        """Whether a reader gets the values back: bar the last bits of its own arithmetic, or in their own type."""
        if exactly(values, np.dtype(np.float64)) is None:
            return False
        restored = integers * self.scale + self.offset
        if np.array_equal(restored, values):
            return True
        if own_type and values.dtype.kind == "f" and values.itemsize < 8:
            return np.array_equal(restored.astype(values.dtype), values)
        slack = 2 * np.spacing(np.maximum(np.abs(restored), abs(self.offset)))
        return bool((np.abs(restored - values) <= np.minimum(slack, abs(self.scale) / 256)).all())

    def holds(self, values: np.ndarray, own_type: bool) -> bool:
        return all(
            (integers := self.integers(part)) is not None and self.restores(integers, part, own_type)
            for part in (values[rows] for rows in points.blocks(len(values)))
        )


def choose(positions: np.ndarray, job: Job) -> list[Axis]:
    return [_choose(positions[:, axis], list(_hints(job, axis)), job) for axis in range(3)]


def quantize(values: np.ndarray, axis: Axis, job: Job) -> np.ndarray:
    if (integers := axis.integers(values)) is None:
        raise DataLossError(
            f"later positions lie outside what {job.suffix} holds at a scale of {axis.scale:g} around {axis.offset:g}; "
            "set the metadata 'position_grid' to a scale and offset that span them all"
        )
    if not job.allows(ROUNDING) and not axis.restores(integers, values):
        job.lose(ROUNDING, "'positions' without rounding them to 32-bit integers")
    return integers


def _hints(job: Job, axis: int) -> Iterator[Axis]:
    for facts in (job.facts("position_grid"), job.facts("las")):
        if "scale" in facts and "offset" in facts:
            yield Axis(float(facts["scale"][axis]), float(facts["offset"][axis]))


def _choose(values: np.ndarray, hints: list[Axis], job: Job) -> Axis:
    """The source's grid, else the coarsest exact decimal one, else an exact binary one, else the finest."""
    if (hint := next((hint for hint in hints if hint.holds(values, own_type=False)), None)) is not None:
        return hint
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    room = 1 if job.is_whole else _ROOM_IF_ROUNDING if job.allows(ROUNDING) else _ROOM_IF_EXACT
    reach = min((high / 2 - low / 2 + 1) * room, sys.float_info.max)
    middle = float(round(low / 2 + high / 2))
    coarsest = max(int(np.ceil(np.log10(reach / _LIMIT))), -2 if job.is_whole else -3)
    decimal = [Axis(float(f"1e{power}"), middle) for power in range(coarsest, -10, -1) if reach <= _LIMIT * 10.0**power]
    binary = Axis(2.0 ** int(np.ceil(np.log2(reach / _LIMIT))), middle)
    rounded = [hint for hint in hints if hint.integers(values) is not None] if job.allows(ROUNDING) else []
    trials = [*((axis, False) for axis in [*decimal, binary]), *((axis, True) for axis in decimal)]
    return next((axis for axis, own_type in trials if axis.holds(values, own_type)), [*decimal, *rounded][-1])
