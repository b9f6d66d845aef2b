"""A first layer for yes-or-no inputs: the sum of the table's rows for those that are true."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from pcac_plugin.numerics.lowering import INT16, Call, compiles_to
from pcac_plugin.numerics.networks.inference import PANEL

SPAN = 8 * PANEL  # columns summed together


def _emit(call: Call) -> None:
    builder, word = call.builder, cgutils.intp_t
    count = call.scalar(6, types.intp)
    table, target, offsets = call.address(0, SPAN), call.address(2, SPAN), call.address(4, count)
    parts = range(0, SPAN, PANEL)
    sums = [cgutils.alloca_once_value(builder, ir.VectorType(INT16, PANEL)(0)) for _ in parts]
    with cgutils.for_range(builder, count) as loop:
        number = builder.sext(builder.load(builder.gep(offsets, [loop.index])), word)
        row = builder.gep(table, [builder.mul(number, word(SPAN))])
        for part, slot in zip(parts, sums, strict=True):
            builder.store(
                builder.add(builder.load(slot), call.load(builder.gep(row, [word(part)]), PANEL, INT16)), slot
            )
    for part, slot in zip(parts, sums, strict=True):
        call.store(builder.gep(target, [word(part)]), builder.load(slot))


@compiles_to(_emit, lambda *_: types.none)
def sum_rows(table: np.ndarray, span: int, sums: np.ndarray, at: int, rows: np.ndarray, first: int, count: int) -> Any:
    """sums[at] = the sum of table[span, row] over `count` int32 rows, in int16 that wraps. Rows have SPAN columns."""
    sums[at] = table[span, rows[first : first + count]].sum(axis=0, dtype=np.int16)
