"""Shorter ways through numba for what kernels do most. They give the same machine code, sooner.

numba compiles `min`, `max` and `int` as functions of their own, once for each set of argument types. It copies an
array's whole description to the stack each time that it is indexed, and works out the type of `a + b` anew each time
that it meets it.

These lean on numba's internals. Each of the three saves 5 to 10% of the time to compile, and none is needed: leave out
any that a new release of numba breaks. tests/test_shortcuts.py compares them with plain Python.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import cgutils, ir, lowering, typed_passes, types, typing
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.cpython import builtins, slicing
from numba.extending import lower_builtin, type_callable
from numba.np import arrayobj


@contextlib.contextmanager
def remembering(typing_context: Any) -> Iterator[None]:
    """While a kernel compiles, find the signature of each kind of call only once."""
    resolve = typing_context.resolve_function_type
    known: dict[Any, Any] = {}

    def resolve_once(function: Any, arguments: Any, named: Any) -> Any:
        call = function, tuple(arguments), tuple(dict(named).items())
        try:
            hash(call)
        except TypeError:  # a constant slice, before Python 3.12
            return resolve(function, arguments, named)
        if call not in known:
            known[call] = resolve(function, tuple(arguments), dict(named))
        return known[call]

    typing_context.resolve_function_type = resolve_once
    try:
        yield
    finally:
        vars(typing_context).pop("resolve_function_type", None)


def _direct(result: Callable[..., Any], emit: Callable[..., Any]) -> Callable[..., Any]:
    """A function of one or two numbers that is written straight into its caller."""

    def function(*_numbers: Any) -> None: ...

    @type_callable(function)
    def _(context: Any) -> Any:
        def signature(first: Any, second: Any = None) -> Any:
            numbers = [types.unliteral(each) for each in (first, second) if each is not None]
            are_numbers = all(isinstance(each, types.Number | types.Boolean) for each in numbers)
            return result(context, *numbers)(*numbers) if are_numbers else None

        return signature

    lower_builtin(function, types.VarArg(types.Any))(emit)
    return function


def _extreme(comparison: Callable[..., Any]) -> Callable[..., Any]:
    return _direct(
        lambda context, *numbers: context.unify_types(*numbers),
        lambda context, builder, call, values: builtins.do_minmax(context, builder, call.args, values, comparison),
    )


_int = _direct(
    lambda _, number: number if isinstance(number, types.Integer) else types.intp,
    lambda context, builder, call, values: context.cast(builder, values[0], call.args[0], call.return_type),
)
_DIRECT = {(min, 2): _extreme(operator.lt), (max, 2): _extreme(operator.gt), (int, 1): _int}  # by number of arguments


@register_pass(mutates_CFG=False, analysis_only=False)
class DirectBuiltins(FunctionPass):
    """Makes calls of `min`, `max` and `int` go to their direct forms."""

    _name = "pcac_direct_builtins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            loaded = {each.target.name: each.value for each in block.find_insts(ir.Assign) if each.target.is_temp}
            for call in block.find_exprs("call"):
                if isinstance(callee := loaded.get(call.func.name), ir.Global):
                    callee.value = _DIRECT.get((callee.value, len(call.args)), callee.value)
        return True


class _Lower(lowering.Lower):
    def delvar(self, name: str) -> None:
        """Kernels count no references, so there is nothing to release."""

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op == "getattr" and isinstance(result, types.NestedArray):
            if isinstance(record := self.typeof(expression.value.name), types.Record):
                return self._field(self.loadvar(expression.value.name), record, expression.attr)
        elif expression.op in ("getitem", "static_getitem"):
            index = expression.index if expression.op == "getitem" else expression.index_var
            if index is not None and (address := self._element(expression.value, index)) is not None:
                array = self.typeof(expression.value.name)
                element = arrayobj.load_item(self.context, self.builder, array, address)
                return self.context.cast(self.builder, element, array.dtype, result)
        return super().lower_expr(result, expression)

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        if function not in (operator.pow, operator.ipow):  # nothing else has a form of its own for constants
            expression.static_lhs = expression.static_rhs = ir.UNDEFINED
        return super().lower_binop(result, expression, function)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: typing.Signature) -> Any:
        if (address := self._element(target, index)) is None:
            return super().lower_setitem(target, index, value, signature)
        array = self.typeof(target.name)
        element = self.context.cast(self.builder, self.loadvar(value.name), self.typeof(value.name), array.dtype)
        return arrayobj.store_item(self.context, self.builder, array, element, address)

    def _field(self, address: Any, record: Any, name: str) -> Any:
        """An array within a record: all of its description is constant but where it starts."""
        array = record.typeof(name)
        model, element = self.context.data_model_manager[array], self.context.get_data_type(array.dtype)
        known = {
            "nitems": array.nitems,
            "itemsize": self.context.get_abi_sizeof(element),
            "shape": list(array.shape),
            "strides": list(array.strides),
        }
        description = model.get_value_type()([known.get(member) for member in model._fields])
        data = cgutils.get_record_member(self.builder, address, record.offset(name), element)
        return model.set(self.builder, description, data, "data")

    def _element(self, array_name: Any, index_name: Any) -> Any:
        """The address of one number in an array, or None if the index picks anything else."""
        array, index = self.typeof(array_name.name), self.typeof(index_name.name)
        kinds = list(index) if isinstance(index, types.BaseTuple) else [index]
        if self.context.enable_boundscheck or not isinstance(array, types.Array) or array.layout != "C":
            return None
        picks_one = len(kinds) == array.ndim and all(isinstance(kind, types.Integer) for kind in kinds)
        if not picks_one or not isinstance(array.dtype, types.Number):
            return None
        builder, model = self.builder, self.context.data_model_manager[array]
        description, places = self.loadvar(array_name.name), self.loadvar(index_name.name)
        places = cgutils.unpack_tuple(builder, places) if isinstance(index, types.BaseTuple) else [places]
        offset = cgutils.intp_t(0)
        lengths = cgutils.unpack_tuple(builder, model.get(builder, description, "shape"))
        for place, kind, length in zip(places, kinds, lengths, strict=True):
            place = self.context.cast(builder, place, kind, types.intp)
            place = slicing.fix_index(builder, place, length) if kind.signed else place
            offset = builder.add(builder.mul(offset, length), place)
        return builder.gep(model.get(builder, description, "data"), [offset])


@register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):
    """numba's last pass, with the shorter forms of record fields and of indexing."""

    _name = "pcac_lowering"
    lowering_class = _Lower
