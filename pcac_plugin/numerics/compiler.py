"""numba's compiler, with less work for it to do.

Left alone, numba optimises every function three times and makes machine code of it, then does so again in each
caller. Here the functions that a kernel calls stay as LLVM's IR, and the kernel is optimised once, with all of them.

numba has no public way to skip those steps. If a release renames the private methods overridden here, compiling gets
slower and the code stays right.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.registry import cpu_target

from pcac_plugin.numerics import shortcuts

OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",  # no test for a zero before each division
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counts, which would cost more than most inner loops
}
# numba's passes for what kernels lack: array expressions, closures, comprehensions and `with`.
_UNUSED_PASSES = {"nopython_rewrites", "inline_closure_likes", "inline_inlinables", "with_lifting", "annotate_types"}


class InnerLibrary(codegen.CodeLibrary):
    """The IR of a function that only kernels call."""

    def __init__(self, generator: Any, name: str) -> None:
        super().__init__(generator, name)
        self.modules: list[Any] = []
        self.callees: list[Any] = []  # their libraries
        self.symbol = ""

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(module)

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    finalize = get_function = get_llvm_str = get_asm_str = None  # it never becomes machine code


class KernelLibrary(codegen.JITCodeLibrary):
    """The machine code of a kernel and of everything that it calls."""

    def __init__(self, generator: Any, function: Callable[..., Any]) -> None:
        super().__init__(generator, function.__qualname__)
        self.enable_object_caching()
        self._unrolls = getattr(function, "unrolls", True)
        self._inner_symbols: set[str] = set()

    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":  # unpacks Python's arguments: long, and run once a call
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, InnerLibrary):
            super().add_linking_library(library)
        elif library.symbol not in self._inner_symbols:
            self._inner_symbols.add(library.symbol)
            for module in library.modules:
                self.add_ir_module(module)
            for callee in library.callees:
                self.add_linking_library(callee)

    def finalize(self) -> None:
        for symbol in self._inner_symbols:  # no other kernel links to them, so each may suit another processor
            self.get_function(symbol).linkage = "internal"
        super().finalize()

    def _optimize_functions(self, _module: Any) -> None:
        """Left to the one optimisation of the whole."""

    def _optimize_final_module(self) -> None:
        triple, processor, features = self.codegen.magic_tuple()
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu=processor, features=features, opt=3)
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization, tuning.slp_vectorization = True, False
        tuning.loop_unrolling = tuning.loop_interleaving = self._unrolls
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class KernelCompiler(compiler.Compiler):
    """numba's usual passes, less those that kernels do not need."""

    def define_pipelines(self) -> list[Any]:
        if self.state.library is None:
            self.state.library = KernelLibrary(self.state.targetctx.codegen(), self.state.func_id.func)
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.add_pass_after(shortcuts.DirectBuiltins, untyped_passes.IRProcessing)
            pipeline.passes = [
                (shortcuts.Lowering if step is typed_passes.NativeLowering else step, label)
                for step, label in pipeline.passes
                if step.name() not in _UNUSED_PASSES
            ]
            pipeline.finalize()
        return pipelines


def compile_inner(function: Callable[..., Any], inlined: bool, types: tuple[Any, ...]) -> Any:
    """numba's `CompileResult` for these argument types, with an `InnerLibrary`."""
    flags, typing, target = compiler.Flags(), cpu_target.typing_context, cpu_target.target_context
    cpu_target.options.parse_as_flags(flags, OPTIONS | {"forceinline": inlined, "no_cpython_wrapper": True})
    flags.no_compile = True
    library = InnerLibrary(target.codegen(), function.__qualname__)
    result = compiler.compile_extra(typing, target, function, types, None, flags, {}, library, KernelCompiler)
    library.symbol = result.fndesc.llvm_func_name
    return result


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """numba makes millions of small objects, and Python would spend a tenth of the time searching them for cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
