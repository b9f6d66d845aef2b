"""The ways in which integer codes stand for floats, as a reader undoes them (spec/packed.md, "Forms")."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.packed.palette import palette_rows, read_rows
from pcac_plugin.coders.packed.wire import FLOAT, RANK, looked_up, read_array, read_table
from pcac_plugin.coders.planes.wire import ItemReader
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.splats import RUN_SPLATS
from pcac_plugin.numerics.exponential import exact_exp
from pcac_plugin.numerics.packed_floats import SUM_ORDERS, between_ends, unit_quaternions

LOG_TOP, LARGEST_LOG = 65535, 80


class Form(IntEnum):
    TABLE = 0
    UNIT = 1
    RUNS = 2
    LOGARITHM = 3
    PALETTE = 4


class Unpacking(NamedTuple):
    """The type of a field's codes, and how they become floats of shape (N, width)."""

    dtype: np.dtype
    shape: tuple[int, ...]
    floats: Callable[[np.ndarray], np.ndarray]


def read_form(source: ItemReader, count: int, shape: tuple[int, ...], palette: bytes) -> Unpacking:
    form, width = source.number("the form of packed values", max(Form)), math.prod(shape)
    if form == Form.TABLE:
        table = read_table(source)
        return Unpacking(RANK, shape, lambda codes: looked_up(table, codes))
    if form == Form.UNIT:
        order, table = SUM_ORDERS[source.flag()], _finite(read_table(source))
        if width != 4:
            raise CorruptError(f"a quaternion cannot have {width} parts")
        return Unpacking(RANK, (4,), lambda codes: _quaternions(codes, table, order))
    if form == Form.RUNS:
        tops = read_array(source, (width,), RANK)
        ends = _finite(read_array(source, (-(-count // RUN_SPLATS), 2, width), FLOAT))
        return Unpacking(RANK, (width,), lambda codes: between_ends(ends, _within(codes, tops), tops))
    if form == Form.LOGARITHM:
        ends = _finite(read_array(source, (2, width), FLOAT), LARGEST_LOG)
        return Unpacking(np.dtype("<u2"), (width,), lambda codes: from_logarithms(ends, codes))
    rows = np.concatenate([palette_rows(palette, width), read_rows(source, width)])
    return Unpacking(np.dtype("<i4"), (), lambda codes: looked_up(rows, codes))


def _quaternions(codes: np.ndarray, table: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    return unit_quaternions(looked_up(np.arange(8), codes[:, 0]), looked_up(table, codes[:, 1:]), order)


def from_logarithms(ends: np.ndarray, codes: np.ndarray) -> np.ndarray:
    logs = ends[0] + codes.astype(FLOAT) / np.float32(LOG_TOP) * (ends[1] - ends[0])
    sizes = exact_exp(np.abs(logs, dtype=np.float64)).astype(FLOAT) - 1
    return np.where(logs < 0, -sizes, sizes)


def _finite(values: np.ndarray, most: float = float(np.finfo(FLOAT).max)) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        if not (np.abs(values) <= most).all():
            raise CorruptError(f"a setting of packed values is not within {most:g} of zero")
    return values


def _within(codes: np.ndarray, tops: np.ndarray) -> np.ndarray:
    if tops.min() < 1 or codes.min() < 0 or (codes > tops).any():
        raise CorruptError("a packed value is outside its run's range")
    return codes
