"""Find the codes that a field's floats were unpacked from. A near miss is fine, since corrections follow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.coders.packed.forms import LARGEST_LOG, LOG_TOP, Form, from_logarithms
from pcac_plugin.coders.packed.palette import as_labels, rows_as_bytes
from pcac_plugin.coders.packed.wire import FLOAT, RANK, as_ranks, write_array, write_table
from pcac_plugin.coders.planes.wire import ItemWriter
from pcac_plugin.model.splats import PALETTE_FIELD, RUN_SPLATS
from pcac_plugin.numerics.packed_floats import (
    RUN_TOPS,
    SUM_ORDERS,
    between_ends,
    codes_in_runs,
    unit_quaternions,
    without_part,
)

_SAMPLE_SPLATS = 16 * RUN_SPLATS
_NEAR = 2.0**-21  # of a column's size: a few units in the last place
_LEAST_NEAR = 0.9  # the share of values that a form must come near


class Packed(NamedTuple):
    form: bytes  # as `read_form` reads it
    codes: np.ndarray


def pack(name: str, values: np.ndarray, palette: bytes, facts: Mapping[str, Any], in_order: bool) -> Packed | None:
    """The first form that suits a field of splats, if any does. `facts` are those of the file that they came from."""
    if values.dtype != FLOAT or not values.size:
        return None
    with np.errstate(all="ignore"):
        return next(filter(None, _tries(name, values, palette, facts, in_order)), None)


def _tries(
    name: str, values: np.ndarray, palette: bytes, facts: Mapping[str, Any], in_order: bool
) -> Iterator[Packed | None]:
    if name == PALETTE_FIELD and palette:
        others, labels = as_labels(values, palette)
        yield Packed(bytes([Form.PALETTE]) + rows_as_bytes(others), labels)
    if name == "rot" and values.shape[1:] == (4,) and _as_unit(values[:_SAMPLE_SPLATS]):
        yield _as_unit(values)
    if name == "positions":
        yield _as_logarithms(values, facts.get("log_ends"))
    elif ranked := as_ranks(values):
        write_table(out := _started(Form.TABLE), ranked[0])
        yield Packed(bytes(out.data), ranked[1])
    if name in RUN_TOPS and values.shape[1:] == (3,) and in_order and _as_runs(values[:_SAMPLE_SPLATS], name):
        yield _as_runs(values, name)


def _as_unit(values: np.ndarray) -> Packed | None:
    """Rounding may have left the part that was dropped a little short of the largest, so each is tried."""
    places = np.argsort(-np.abs(values), axis=1)
    tries = []
    for order in SUM_ORDERS:
        missing, others = without_part(values, places[:, 0])
        for rank in range(1, 4):
            wrong = np.flatnonzero((unit_quaternions(missing, others, order) != values).any(axis=1))
            other_try = without_part(values[wrong], places[wrong, rank])
            is_right = (unit_quaternions(*other_try, order) == values[wrong]).all(axis=1)
            is_right &= np.abs(other_try[1]).max(axis=1) < 0.71  # which no format's other parts exceed
            missing[wrong[is_right]], others[wrong[is_right]] = (part[is_right] for part in other_try)
        tries.append((np.count_nonzero(unit_quaternions(missing, others, order) != values), missing, others))
    flag = int(tries[1][0] < tries[0][0])
    _, missing, others = tries[flag]
    if not _is_near(unit_quaternions(missing, others, SUM_ORDERS[flag]), values) or not (ranked := as_ranks(others)):
        return None
    (out := _started(Form.UNIT)).number(flag)
    write_table(out, ranked[0])
    return Packed(bytes(out.data), np.column_stack([missing, ranked[1]]).astype(RANK))


def _as_runs(values: np.ndarray, name: str) -> Packed | None:
    tops = np.array(RUN_TOPS[name], RANK)
    ends, codes = codes_in_runs(values, tops)
    if not _is_near(between_ends(ends, codes, tops), values):
        return None
    write_array(out := _started(Form.RUNS), tops)
    write_array(out, ends)
    return Packed(bytes(out.data), codes.astype(RANK))


def _as_logarithms(values: np.ndarray, stated_ends: Any) -> Packed | None:
    try:
        ends = np.array(stated_ends, FLOAT).reshape(2, 3)
    except (TypeError, ValueError, OverflowError):  # metadata is the user's, and may be anything
        return None
    logs = np.copysign(np.log1p(np.abs(values, dtype=np.float64)), values)
    codes = np.nan_to_num(np.rint((logs - ends[0]) / (ends[1] - ends[0]) * LOG_TOP)).clip(0, LOG_TOP).astype("<u2")
    if not (np.abs(ends) <= LARGEST_LOG).all() or not _is_near(from_logarithms(ends, codes), values, least_size=1):
        return None
    write_array(out := _started(Form.LOGARITHM), ends)
    return Packed(bytes(out.data), codes)


def _is_near(found: np.ndarray, values: np.ndarray, least_size: float = 0) -> bool:
    sizes = np.maximum(np.abs(values), max(np.median(np.abs(values[:_SAMPLE_SPLATS])), least_size))
    return bool(np.isfinite(values).all() and np.mean(np.abs(found - values) <= _NEAR * sizes) > _LEAST_NEAR)


def _started(form: Form) -> ItemWriter:
    (out := ItemWriter()).number(form)
    return out
