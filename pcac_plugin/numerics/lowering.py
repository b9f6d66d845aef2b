"""How numba turns the vectors of `simd.py` into LLVM's, which every target maps to its own registers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from pcac_plugin.numerics.jit import Function

FLOAT, INT16, INT32 = ir.FloatType(), ir.IntType(16), ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.lanes))


class Call:
    """One call being compiled: its builder, and its arguments with their numba types."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        self.context, self.builder, self.types, self.values = context, builder, signature.args, values
        self.lanes: int = getattr(signature.return_type, "lanes", 0)

    def has_wide_registers(self) -> bool:
        """Whether the code is for a processor where one register holds a vector of 16 lanes."""
        return "+avx512f" in self.context.codegen().magic_tuple()[2].split(",")

    def scalar(self, argument: int, to: Any) -> Any:
        return self.context.cast(self.builder, self.values[argument], self.types[argument], to)

    def vector(self, argument: int) -> Any:
        """An argument as a vector; a scalar fills every lane."""
        if isinstance(self.types[argument], VectorType):
            return self.values[argument]
        return self.fill(self.scalar(argument, types.float32), self.lanes)

    def vectors(self) -> list[Any]:
        return [self.vector(argument) for argument in range(len(self.values))]

    def fill(self, value: Any, lanes: int) -> Any:
        one = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
        return self.shuffle(one, [0] * lanes)

    def shuffle(self, first: Any, lanes: Sequence[int], second: Any = None) -> Any:
        mask = ir.VectorType(INT32, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, first if second is None else second, mask)

    def select_by(self, comparison: str, a: Any, b: Any) -> Any:
        """`a` where the comparison holds, else `b`."""
        if a.type.element == FLOAT:
            return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)
        return self.builder.select(self.builder.icmp_signed(comparison, a, b), a, b)

    def unary(self, name: str, value: Any) -> Any:
        kind = ir.FunctionType(value.type, [value.type])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{value.type.count}f32")
        return self.builder.call(function, [value])

    def member(self, argument: int, name: str) -> Any:
        """The "data", "shape" or "nitems" of an array argument."""
        return self.context.data_model_manager[self.types[argument]].get(self.builder, self.values[argument], name)

    def shape(self, argument: int) -> Sequence[Any]:
        if isinstance(self.types[argument], types.NestedArray):  # a record's field, whose shape is known
            return [cgutils.intp_t(length) for length in self.types[argument].shape]
        return cgutils.unpack_tuple(self.builder, self.member(argument, "shape"))

    def address(self, argument: int, span: Any) -> Any:
        """The element that the arguments (array, index) name, from which `span` elements will be used."""
        builder, index_type = self.builder, self.types[argument + 1]
        indices = [(self.values[argument + 1], index_type)]
        if isinstance(index_type, types.BaseTuple):
            indices = list(zip(cgutils.unpack_tuple(builder, indices[0][0]), index_type, strict=True))
        offset = cgutils.intp_t(0)
        for axis, length in enumerate(self.shape(argument)):
            offset = builder.mul(offset, length)
            if axis < len(indices):
                offset = builder.add(offset, self.context.cast(builder, *indices[axis], types.intp))
        if self.context.enable_boundscheck:
            span = cgutils.intp_t(span) if isinstance(span, int) else span
            for end in (offset, builder.add(offset, builder.sub(span, cgutils.intp_t(1)))):
                cgutils.do_boundscheck(self.context, builder, end, self.member(argument, "nitems"))
        return builder.gep(self.member(argument, "data"), [offset])

    def load(self, address: Any, lanes: int, element: Any) -> Any:
        kind = ir.VectorType(element, lanes)
        return self.builder.load(self.builder.bitcast(address, kind.as_pointer()), align=2)

    def store(self, address: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=2)


def widest(*arguments: Any) -> VectorType | None:
    """The type of a lane-wise result: that of the vectors among the arguments."""
    vectors = {argument for argument in arguments if isinstance(argument, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def compiles_to(emit: Callable[[Call], Any], result: Callable[..., Any] = widest) -> Callable[[Function], Function]:
    """Give a function, whose body defines it and runs when the JIT is off, its LLVM form inside kernels."""

    def register(function: Function) -> Function:
        _register(function, emit, result, [(types.VarArg(types.Any),)])
        return function

    return register


def _register(function: Any, emit: Callable[[Call], Any], result: Callable[..., Any], forms: Sequence[Any]) -> None:
    class TypingRule(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, _keywords: Any) -> Any:
            returned = result(*arguments)
            return None if returned is None else returned(*arguments)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(Call(context, builder, signature, values))
        return context.get_dummy_value() if value is None else value

    templates.infer_global(function, types.Function(TypingRule))
    for form in forms:
        lower_builtin(function, *form)(lower)


def _register_operators() -> None:
    mixed = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
    for name, instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):

        def arithmetic(call: Call, instruction: str = instruction) -> Any:
            return getattr(call.builder, instruction)(*call.vectors())

        _register(getattr(operator, name), arithmetic, widest, mixed)
        _register(getattr(operator, f"i{name}"), arithmetic, widest, mixed)
    _register(operator.neg, lambda call: call.builder.fneg(call.vector(0)), widest, [(VectorType,)])
    _register(abs, lambda call: call.unary("fabs", call.vector(0)), widest, [(VectorType,)])
    _register(
        operator.getitem,
        lambda call: call.builder.extract_element(call.vector(0), call.scalar(1, types.int32)),
        lambda vector, _: types.float32 if isinstance(vector, VectorType) else None,
        [(VectorType, types.Integer)],
    )


_register_operators()
