"""Vector operations that only the column coder needs. As in `numerics/simd.py`, the Python bodies define them."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from pcac_plugin.numerics import simd
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.lowering import FLOAT, INT32, Call, VectorType, compiles_to
from pcac_plugin.numerics.simd import LANES, Vector


def _array(call: Call, argument: int) -> Any:
    return call.context.make_array(call.types[argument])(call.context, call.builder, call.values[argument])


def _emit_gather(call: Call) -> None:
    builder, element = call.builder, call.context.get_data_type(call.types[0].dtype)
    target, source, places = _array(call, 0).data, _array(call, 1), call.address(2, LANES)
    wanted = call.load(places, LANES, INT32)
    for lane in range(LANES if call.context.enable_boundscheck else 0):
        place = builder.sext(builder.extract_element(wanted, INT32(lane)), cgutils.intp_t)
        cgutils.do_boundscheck(call.context, builder, place, source.nitems)
    first = builder.load(places)
    in_a_row = builder.icmp_signed("==", wanted, builder.add(call.fill(first, LANES), wanted.type(list(range(LANES)))))
    mask = ir.IntType(LANES)
    with builder.if_else(builder.icmp_signed("==", builder.bitcast(in_a_row, mask), mask(-1))) as (together, apart):
        with together:  # the usual case in a scan, and one instruction
            call.store(target, call.load(builder.gep(source.data, [first]), LANES, element))
        with apart:
            vector = ir.VectorType(element, LANES)(None)
            for lane in range(LANES):
                place = builder.load(builder.gep(places, [INT32(lane)]))
                vector = builder.insert_element(vector, builder.load(builder.gep(source.data, [place])), INT32(lane))
            call.store(target, vector)


@compiles_to(_emit_gather, lambda *_: types.none)
def gather(target: np.ndarray, source: np.ndarray, places: np.ndarray, at: tuple[int, int]) -> None:
    """Fill `target` with the elements of `source` that 16 consecutive int32 `places` name."""
    target[:] = source[places[at[0], at[1] : at[1] + LANES]]


def _emit_difference(call: Call) -> Any:
    first, second = (call.load(_array(call, argument).data, LANES, ir.DoubleType()) for argument in (0, 1))
    return call.builder.fptrunc(call.builder.fsub(first, second), ir.VectorType(FLOAT, LANES))


@compiles_to(_emit_difference, lambda *_: VectorType(LANES))
def difference(first: np.ndarray, second: np.ndarray) -> Vector:
    """16 float64 less 16 others, rounded to float32."""
    return simd.load16((first - second).astype(np.float32), 0)


def _emit_count(call: Call) -> Any:
    builder, mask = call.builder, ir.IntType(2 * LANES)
    values = call.load(call.address(0, 2 * LANES), 2 * LANES, INT32)
    passed = builder.icmp_signed("<=", values, call.fill(call.scalar(2, types.int32), 2 * LANES))
    return builder.zext(builder.ctpop(builder.bitcast(passed, mask)), ir.IntType(64))


@compiles_to(_emit_count, lambda *_: types.int64)
def count_up_to(array: np.ndarray, at: tuple[int, int], limit: int) -> int:
    """How many of 32 consecutive int32 are at most `limit`."""
    return int(np.count_nonzero(array[at[0], at[1] : at[1] + 2 * LANES] <= limit))


@inline
def is_zero(vector: Vector) -> Vector:
    """1 where it is zero, else 0."""
    return simd.where_less(0.0, abs(vector), 0.0, 1.0)


@inline
def clamp(vector: Vector, limit: float) -> Vector:
    """Held to -limit..limit. NaN becomes -limit."""
    return simd.minimum(simd.maximum(vector, -limit), limit)
