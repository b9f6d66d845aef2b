"""Short float32 vectors for kernels.

Vectors support + - * /, negation, `abs` and `v[lane]`; a scalar operand is rounded to float32 and fills every
lane. Each lane is plain IEEE arithmetic, never fused or reordered, so results are the same on every processor.
The bodies here define the functions, and run when the JIT is off. Scalar arithmetic outside vectors must spell
its constants as float32, because numba and NumPy promote Python's numbers differently.

An `index` is an integer or a tuple that names an element of a C-contiguous array; missing axes are 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from pcac_plugin.numerics.lowering import FLOAT, INT32, Call, VectorType, compiles_to

Vector = Any
LANES = 16
_MANTISSA, _BIAS = float(1 << 23), 127.0


class _PlainVector(np.ndarray):
    """A vector when the JIT is off: a value whose operands are all rounded to float32."""

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **_out: Any) -> Vector:
        return _plain(ufunc(*(np.asarray(operand, np.float32) for operand in inputs)))


def _plain(values: Any) -> Vector:
    return np.array(values, np.float32).view(_PlainVector)


def _span(array: np.ndarray, index: Any, lanes: int) -> np.ndarray:
    index = index if isinstance(index, tuple) else (index,)
    start = sum(int(at) * math.prod(array.shape[axis + 1 :]) for axis, at in enumerate(index))
    return array.reshape(-1)[start : start + lanes]


def _loader(lanes: int) -> Callable[[np.ndarray, Any], Vector]:
    def emit(call: Call) -> Any:
        element = call.context.get_data_type(call.types[0].dtype)
        value = call.load(call.address(0, lanes), lanes, element)
        return value if element == FLOAT else call.builder.sitofp(value, ir.VectorType(FLOAT, lanes))

    @compiles_to(emit, lambda *_: VectorType(lanes))
    def load(array: np.ndarray, index: Any) -> Vector:
        """Consecutive float32 or signed integer elements."""
        return _plain(_span(array, index, lanes))

    return load


def _filler(lanes: int) -> Callable[[Any], Vector]:
    @compiles_to(lambda call: call.vector(0), lambda _: VectorType(lanes))
    def fill(value: Any) -> Vector:
        return _plain(np.full(lanes, value))

    return fill


load4, load8, load12, load16 = _loader(4), _loader(8), _loader(12), _loader(16)
fill4, fill8, fill16 = _filler(4), _filler(8), _filler(16)


def _emit_store(call: Call) -> None:
    value, lanes = call.values[2], call.types[2].lanes
    element = call.context.get_data_type(call.types[0].dtype)
    converted = value if element == FLOAT else call.builder.fptosi(value, ir.VectorType(element, lanes))
    call.store(call.address(0, lanes), converted)


@compiles_to(_emit_store, lambda *_: types.none)
def store(array: np.ndarray, index: Any, vector: Vector) -> None:
    """Write consecutive elements. Signed integers are cut towards zero and must be in range."""
    _span(array, index, len(vector))[:] = vector


def _emit_transpose(call: Call) -> None:
    """Squares of 4 x 4 elements first, and then the squares themselves: steps that narrow registers have too."""
    builder = call.builder

    def row_addresses(argument: int) -> list[Any]:
        stride = call.shape(argument)[-1]
        offsets = [builder.mul(stride, stride.type(row)) for row in range(LANES)]
        first = call.address(argument, builder.add(offsets[-1], stride.type(LANES)))
        return [builder.gep(first, [offset]) for offset in offsets]

    def transposed(four: list[Any], unit: int) -> list[Any]:
        """Each square of 4 x 4 units along these rows. A round interleaves the first two rows with the last two."""
        lanes = np.arange(2 * LANES).reshape(2, -1, 2, 2, unit)  # [row, square, half, unit in the half, lane]
        halves = lanes.transpose(2, 1, 3, 0, 4).reshape(2, LANES).tolist()
        for _ in range(2):
            four = [call.shuffle(four[row], half, four[row + 2]) for row in range(2) for half in halves]
        return four

    rows = [call.load(address, LANES, FLOAT) for address in row_addresses(0)]
    for first in range(0, LANES, 4):
        rows[first : first + 4] = transposed(rows[first : first + 4], 1)
    for first in range(4):
        rows[first::4] = transposed(rows[first::4], 4)
    for address, row in zip(row_addresses(2), rows, strict=True):
        call.store(address, row)


def _square(array: np.ndarray, index: tuple[int, int]) -> np.ndarray:
    return array[index[0] : index[0] + LANES, index[1] : index[1] + LANES]


@compiles_to(_emit_transpose, lambda *_: types.none)
def transpose(source: np.ndarray, corner: tuple[int, int], target: np.ndarray, target_corner: tuple[int, int]) -> None:
    """Copy 16 rows of 16 elements from one float32 matrix to 16 columns of another, or of the same."""
    _square(target, target_corner)[:] = _square(source, corner).T


def _emit_join(call: Call) -> Any:
    joined = ir.VectorType(FLOAT, call.lanes)(None)
    at = 0
    for argument, kind in enumerate(call.types):
        width = getattr(kind, "lanes", 1)
        part = call.values[argument] if isinstance(kind, VectorType) else call.vector(argument)
        wide = call.shuffle(part, [lane % width for lane in range(call.lanes)])
        taken = [call.lanes + lane - at if at <= lane < at + width else lane for lane in range(call.lanes)]
        joined, at = call.shuffle(joined, taken, wide), at + width
    return joined


@compiles_to(_emit_join, lambda *parts: VectorType(sum(getattr(part, "lanes", 1) for part in parts)))
def join(*parts: Any) -> Vector:
    """Scalars and vectors end to end."""
    return _plain(np.hstack(parts))


def picker(*lanes: int) -> Callable[[Vector], Vector]:
    """A function that returns these lanes of a vector, in this order."""

    @compiles_to(lambda call: call.shuffle(call.values[0], lanes), lambda _: VectorType(len(lanes)))
    def pick(vector: Vector) -> Vector:
        return vector[list(lanes)]

    return pick


@compiles_to(lambda call: call.select_by("<", *call.vectors()))
def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller, or `b` if either is NaN."""
    return where_less(a, b, a, b)


@compiles_to(lambda call: call.select_by(">", *call.vectors()))
def maximum(a: Vector, b: Vector) -> Vector:
    """The larger, or `b` if either is NaN."""
    return where_less(b, a, a, b)


def _emit_where_less(call: Call) -> Any:
    a, b, yes, no = call.vectors()
    return call.builder.select(call.builder.fcmp_ordered("<", a, b), yes, no)


@compiles_to(_emit_where_less)
def where_less(a: Vector, b: Vector, yes: Vector, no: Vector) -> Vector:
    return _plain(np.where(np.asarray(a, np.float32) < np.asarray(b, np.float32), _plain(yes), _plain(no)))


@compiles_to(lambda call: call.unary("sqrt", call.vector(0)))
def sqrt(vector: Vector) -> Vector:
    return np.sqrt(vector)


@compiles_to(lambda call: call.unary("floor", call.vector(0)))
def floor(vector: Vector) -> Vector:
    return np.floor(vector)


def _emit_log2(call: Call) -> Any:
    builder, vector = call.builder, call.vector(0)
    bits = builder.sitofp(builder.bitcast(vector, ir.VectorType(INT32, call.lanes)), vector.type)
    return builder.fsub(builder.fmul(bits, vector.type(1 / _MANTISSA)), vector.type(_BIAS))


@compiles_to(_emit_log2)
def rough_log2(vector: Vector) -> Vector:
    """The logarithm of positive numbers, exact at powers of two and linear between them."""
    return _plain(vector.view(np.int32)) * (1 / _MANTISSA) - _BIAS


def _emit_exp2(call: Call) -> Any:
    builder, vector = call.builder, call.vector(0)
    bits = builder.fmul(builder.fadd(vector, vector.type(_BIAS)), vector.type(_MANTISSA))
    return builder.bitcast(builder.fptosi(bits, ir.VectorType(INT32, call.lanes)), vector.type)


@compiles_to(_emit_exp2)
def rough_exp2(vector: Vector) -> Vector:
    """The inverse of `rough_log2`, for -126 to 127."""
    return ((vector + _BIAS) * _MANTISSA).astype(np.int32).view(np.float32)


def _emit_total(call: Call) -> Any:
    value = call.values[0]
    while (half := value.type.count // 2) > 0:
        value = call.builder.fadd(call.shuffle(value, range(half)), call.shuffle(value, range(half, 2 * half)))
    return call.builder.extract_element(value, INT32(0))


@compiles_to(_emit_total, lambda _: types.float32)
def total(vector: Vector) -> np.float32:
    """The sum of the lanes, by adding the upper half to the lower until one is left."""
    while half := len(vector) // 2:
        vector = vector[:half] + vector[half:]
    return vector[0]
