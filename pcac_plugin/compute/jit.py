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
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (pcac_plugin[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It takes arrays and scalars, releases the GIL and cannot allocate."""
    compiled = inner(function)
    if not numba.config.DISABLE_JIT:
        compiled.targetoptions["no_cpython_wrapper"] = False  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):  # no writable folder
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


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _fingerprint(function.__module__), self._impl.locator.get_source_stamp()
        self._cache_file = _CacheFile(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):  # a damaged entry can raise anything
            if (found := self._load_overload(sig, target_context)) is not None:
                return found
        _announce()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _CacheFile(caching.IndexDataCacheFile):
    """One file for each signature, named by hash, so that processes share no index to race on."""

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), (self._stamp(), data))

    def load(self, key: Any) -> Any:
        stamp, data = self._load_data(self._name(key))
        return data if stamp == self._stamp() else None

    def _stamp(self) -> Any:
        return self._version, self._source_stamp, numba.config.BOUNDSCHECK

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(repr((key, numba.config.BOUNDSCHECK)).encode()).hexdigest()
        return self._data_name_pattern.replace("{number:d}", digest[:16])


@functools.cache
def _announce() -> None:
    logging.getLogger("pcac_plugin").warning("pcac: compiling kernels for this machine (first use only)")


@functools.cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    return next((file.read_bytes() for file in files if file.is_file()), b"")


@functools.cache
def _fingerprint(module: str) -> str:
    """A hash of the module's source and of all package sources that it imports at its top level."""
    reached, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            for parent, members in _IMPORT.findall(_source(name)):
                pending.append(parent.decode())
                pending += [f"{parent.decode()}.{member}" for member in re.findall(r"\w+", members.decode())]
    return hashlib.sha256(b"".join(map(_source, sorted(reached)))).hexdigest()
