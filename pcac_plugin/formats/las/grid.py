"""The scale and offset under which positions become LAS's 32-bit integers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.formats.job import ROUNDING, WriteJob, exactly
from pcac_plugin.formats.las import points
from pcac_plugin.model.bounds import bounds_of, union
from pcac_plugin.model.errors import DataLossError

_LIMIT = 2**31 - 1
_COARSEST_POWER, _FINEST_POWER = -2, -9  # of ten: the scales that are tried, from a centimetre to a nanometre


class AxisGrid(NamedTuple):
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


def choose(positions: Callable[[], Iterable[np.ndarray]], job: WriteJob) -> list[AxisGrid]:
    """The grid for all the batches of finite positions that `positions()` gives. It is called once for each trial."""
    low, high = union(map(bounds_of, positions())) or ((0.0,) * 3,) * 2
    return [_choose(positions, axis, low[axis], high[axis], job) for axis in range(3)]


def is_known(job: WriteJob) -> bool:
    """Whether the cloud states a grid, and its first batch lies on it."""
    facts, positions = job.facts("position_grid"), job.first.positions
    is_stated = len(positions) and {"scale", "offset"} <= facts.keys()
    return bool(is_stated) and all(next(hints(job, at)).holds(positions[:, at], own_type=False) for at in range(3))


def quantize(values: np.ndarray, axis: AxisGrid, job: WriteJob) -> np.ndarray:
    if (integers := axis.integers(values)) is None:
        raise DataLossError(
            f"later positions lie outside the metadata 'position_grid', a scale of {axis.scale:g} around "
            f"{axis.offset:g}; pass drop=['position_grid'] to have another chosen"
        )
    if not job.allows(ROUNDING) and not axis.restores(integers, values):
        job.lose(ROUNDING, "'positions' without rounding them to 32-bit integers")
    return integers


def hints(job: WriteJob, axis: int) -> Iterator[AxisGrid]:
    """The grids that the metadata suggests."""
    for facts in (job.facts("position_grid"), job.facts("las")):
        if "scale" in facts and "offset" in facts:
            yield AxisGrid(float(facts["scale"][axis]), float(facts["offset"][axis]))


def _choose(positions: Callable[[], Iterable[np.ndarray]], at: int, low: float, high: float, job: WriteJob) -> AxisGrid:
    """The source's grid, else the coarsest exact decimal one, else an exact binary one, else the finest."""
    reach = min(high / 2 - low / 2 + 1, sys.float_info.max)
    middle = float(round(low / 2 + high / 2))
    powers = range(max(int(np.ceil(np.log10(reach / _LIMIT))), _COARSEST_POWER), _FINEST_POWER - 1, -1)
    decimal = [AxisGrid(float(f"1e{power}"), middle) for power in powers if reach <= _LIMIT * 10.0**power]
    binary = AxisGrid(2.0 ** int(np.ceil(np.log2(reach / _LIMIT))), middle)
    hinted = [hint for hint in hints(job, at) if hint.integers(np.array([low, high])) is not None]
    for axes, own_type in (([*hinted, *decimal, binary], False), (decimal, True)):
        for axis in axes:
            if all(axis.holds(batch[:, at], own_type) for batch in positions()):
                return axis
    return hinted[-1] if hinted and job.allows(ROUNDING) else decimal[-1]
