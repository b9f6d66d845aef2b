"""`@kernel`: numba compilation with the settings that exact, threaded decoding needs, and a sound cache.

numba's own cache keeps stale code when a callee in another file changes, and raises when no folder is writable
or an index is cut. Here an entry is keyed on every package source that its module imports, and an unusable cache
only means compiling again.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, compiler, serialize
from numba.misc import appdirs

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^(?:from|import) (pcac_plugin[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_SEAL_BYTES = 32


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It takes arrays and scalars, releases the GIL and cannot allocate."""
    compiled = inner(function)
    if not numba.config.DISABLE_JIT:
        compiled.targetoptions["no_cpython_wrapper"] = False  # type: ignore[attr-defined]
        with contextlib.suppress(OSError):  # no source file to key on
            compiled._cache = _Cache(function)  # type: ignore[attr-defined]
    return compiled


def inner(function: Function, **options: bool) -> Function:
    """Compile a function that only kernels call."""
    # Without the runtime there is no reference counting, which would cost more than most inner loops.
    options |= {"nogil": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def inline(function: Function) -> Function:
    """Compile a small function that only kernels call, into each caller."""
    return inner(function, forceinline=True)


class _Cache(caching.NullCache):
    """One file for each signature, named by hash, so that processes share no index to race on.

    A file opens with a hash of the sources and of its own content, which exposes stale and damaged code alike.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._file = Path(function.__code__.co_filename)
        self._stamp = hashlib.sha256(_fingerprint(function.__module__) + self._file.read_bytes()).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for path in self._paths(sig, target_context.codegen()):
            with contextlib.suppress(OSError), path.open("rb") as file:
                seal, content = file.read(_SEAL_BYTES), file.read()
                if seal == self._seal(content):
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(content))
        _announce()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            warnings.warn(f"{self._function.__name__} cannot be cached: it uses a large global array", stacklevel=1)
            return
        content = serialize.dumps(cres._reduce())
        for path in self._paths(sig, cres.codegen):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(f".{os.getpid()}.tmp")
                draft.write_bytes(self._seal(content) + content)
                draft.replace(path)
                return

    def _seal(self, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + content).digest()

    def _paths(self, sig: Any, codegen: Any) -> list[Path]:
        """Where the entry may be: in NUMBA_CACHE_DIR if set, else beside the source or in the user's cache."""
        closure = serialize.dumps([cell.cell_contents for cell in self._function.__closure__ or ()])
        build = sys.implementation.cache_tag, numba.__version__, codegen.magic_tuple(), numba.config.BOUNDSCHECK
        variant = _label(self._function.__qualname__, sig, closure, build)
        name = f"{self._file.stem}.{self._function.__name__}.{variant}.nbc"
        shared = Path(numba.config.CACHE_DIR or appdirs.user_cache_dir("pcac"), _label(str(self._file.parent)), name)
        return [shared] if numba.config.CACHE_DIR else [self._file.parent / "__pycache__" / name, shared]


def _label(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _announce() -> None:
    logging.getLogger("pcac_plugin").warning("pcac: compiling kernels for this machine (first use only)")


@functools.cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    return next((file.read_bytes() for file in files if file.is_file()), b"")


@functools.cache
def _fingerprint(module: str) -> bytes:
    """A hash of the module's source and of all package sources that it imports at its top level."""
    reached, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            for parent, members in _IMPORT.findall(_source(name)):
                pending.append(parent.decode())
                pending += [f"{parent.decode()}.{member}" for member in re.findall(r"\w+", members.decode())]
    return hashlib.sha256(b"".join(map(_source, sorted(reached)))).digest()
