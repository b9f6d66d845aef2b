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
        cgutils.do_boundscheck(call.context, builder, builder.add(place, call.scalar(4, types.intp)), source.nitems)
    first = builder.load(places)
    origin = builder.gep(source.data, [call.scalar(4, types.intp)])
    in_a_row = builder.icmp_signed("==", wanted, builder.add(call.fill(first, LANES), wanted.type(list(range(LANES)))))
    mask = ir.IntType(LANES)
    with builder.if_else(builder.icmp_signed("==", builder.bitcast(in_a_row, mask), mask(-1))) as (together, apart):
        with together:  # the usual case in a scan, and one instruction
            call.store(target, call.load(builder.gep(origin, [first]), LANES, element))
        with apart:
            vector = ir.VectorType(element, LANES)(None)
            for lane in range(LANES):
                place = builder.load(builder.gep(places, [INT32(lane)]))
                vector = builder.insert_element(vector, builder.load(builder.gep(origin, [place])), INT32(lane))
            call.store(target, vector)


@compiles_to(_emit_gather, lambda *_: types.none)
def gather(target: np.ndarray, source: np.ndarray, places: np.ndarray, at: tuple[int, int], offset: int) -> None:
    """Fill `target` with the elements of `source` that 16 consecutive int32 `places` name, plus `offset`."""
    target[:] = source[places[at[0], at[1] : at[1] + LANES] + offset]


def _emit_copy(call: Call) -> None:
    element = call.context.get_data_type(call.types[0].dtype)
    call.store(call.address(0, LANES), call.load(_array(call, 2).data, LANES, element))


@compiles_to(_emit_copy, lambda *_: types.none)
def copy16(target: np.ndarray, start: int, source: np.ndarray) -> None:
    """Copy 16 elements to an array of their type."""
    target[start : start + LANES] = source


def _emit_prefetch(call: Call) -> None:
    builder, pointer = call.builder, ir.IntType(8).as_pointer()
    address = builder.bitcast(builder.gep(_array(call, 0).data, [call.scalar(1, types.intp)]), pointer)
    kind = ir.FunctionType(ir.VoidType(), [pointer, INT32, INT32, INT32])
    for_reading, into_all_caches, as_data = INT32(0), INT32(3), INT32(1)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, for_reading, into_all_caches, as_data])


@compiles_to(_emit_prefetch, lambda *_: types.none)
def prefetch(array: np.ndarray, index: int) -> None:
    """Say that an element will soon be used. It may lie past the end."""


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
def count_up_to(array: np.ndarray, start: int, limit: int) -> int:
    """How many of 32 consecutive int32 are at most `limit`."""
    return int(np.count_nonzero(array[start : start + 2 * LANES] <= limit))


@inline
def is_zero(vector: Vector) -> Vector:
    """1 where it is zero, else 0."""
    return simd.where_less(0.0, abs(vector), 0.0, 1.0)


@inline
def median(a: Vector, b: Vector, c: Vector) -> Vector:
    return simd.maximum(simd.minimum(a, b), simd.minimum(simd.maximum(a, b), c))


@inline
def clamp(vector: Vector, limit: float) -> Vector:
    """Held to -limit..limit. NaN becomes -limit."""
    return simd.minimum(simd.maximum(vector, -limit), limit)
