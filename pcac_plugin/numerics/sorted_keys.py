"""Searches among the next eight of some ascending int64 keys, as single vector operations.

The bodies define the functions, and run when the JIT is off. The keys must go on for a window after `at`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from pcac_plugin.numerics.lowering import Call, compiles_to

WINDOW = 8
_INT64 = ir.IntType(64)
_KEYS = ir.VectorType(_INT64, WINDOW)


def _window_and_key(call: Call) -> tuple[Any, Any]:
    return call.load(call.address(0, WINDOW), WINDOW, _INT64), call.fill(call.scalar(2, types.int64), WINDOW)


def _emit_count(call: Call) -> Any:
    is_below = call.builder.icmp_signed("<", *_window_and_key(call))
    return call.builder.ctpop(call.builder.zext(call.builder.bitcast(is_below, ir.IntType(WINDOW)), _INT64))


@compiles_to(_emit_count, lambda *_: types.int64)
def count_below(keys: np.ndarray, at: Any, key: int) -> int:
    """How many keys of the window are less than `key`."""
    return int(np.count_nonzero(keys[at : at + WINDOW] < key))


def _emit_bits(call: Call) -> Any:
    builder = call.builder
    steps = call.select_by("<", builder.sub(*_window_and_key(call)), _KEYS(WINDOW))
    kind = ir.FunctionType(_INT64, [_KEYS])
    any_of = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.or.v{WINDOW}i64")
    return builder.call(any_of, [builder.shl(_KEYS(1), steps)])


@compiles_to(_emit_bits, lambda *_: types.int64)
def bits_from(keys: np.ndarray, at: Any, key: int) -> int:
    """Bit n says that the window has `key` + n, and bit 8 that it has a later key. It must have no earlier one."""
    return int(np.bitwise_or.reduce(1 << np.minimum(keys[at : at + WINDOW] - key, WINDOW)))
