"""The decorators that compile loops with numba, with the settings that exact, threaded decoding needs.

Give a kernel one set of argument types (dtype, rank, C order, writable), since each other set compiles again, and
have one of the exercises in api/exercises.py reach it.
"""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import lower_builtin, type_callable

from pcac_plugin.numerics import compiler, shortcuts
from pcac_plugin.numerics.kernel_cache import KernelCache
from pcac_plugin.runtime import lazy

Function = TypeVar("Function", bound=Callable[..., Any])

lazy.make_forks_wait_for(global_compiler_lock)  # held while any thread compiles or loads a kernel


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It takes arrays and scalars, releases the GIL and cannot allocate."""
    return function if numba.config.DISABLE_JIT else cast(Function, Kernel(function))


def compact_kernel(function: Function) -> Function:
    """A `kernel` that gains nothing from unrolled loops, and compiles sooner without them."""
    vars(function)["unrolls"] = False
    return kernel(function)


def inner(function: Function, inlined: bool = False) -> Function:
    """Let kernels call a function, which is compiled as part of each. It cannot have default arguments."""
    compiled = functools.cache(functools.partial(compiler.compile_inner, function, inlined))

    @type_callable(function)
    def _(_context: Any) -> Any:
        @functools.wraps(function)
        def signature(*types: Any, **named_types: Any) -> Any:
            return compiled(inspect.signature(function).bind(*types, **named_types).args).signature

        return signature

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = compiled(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    return function


def inline(function: Function) -> Function:
    """The same as `inner`, for a small function that should be copied into each caller."""
    return inner(function, inlined=True)


class Kernel(CPUDispatcher):
    """A compiled function that keeps its machine code in the kernel cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=dict(compiler.OPTIONS), pipeline_class=compiler.KernelCompiler)

    def compile(self, types: tuple[Any, ...]) -> Any:
        """numba calls this when it meets new argument types."""
        with global_compiler_lock:
            if types not in self.overloads:
                cache = KernelCache(self.py_func, types, self.targetctx)
                if not self._load(cache):
                    with cache.locked():
                        if not self._load(cache):  # another process may have compiled it meanwhile
                            _announce_compiling()
                            with compiler.without_garbage_collection(), shortcuts.remembering(self.typingctx):
                                super().compile(types)
                            cache.save(self.overloads[types])
            return self.overloads[types].entry_point

    def _load(self, cache: KernelCache) -> bool:
        if (code := cache.load()) is not None:
            self.targetctx.insert_user_function(code.entry_point, code.fndesc, [code.library])
            self.add_overload(code)
        return code is not None


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("pcac_plugin").warning("pcac: compiling kernels for this machine (first use only)")
