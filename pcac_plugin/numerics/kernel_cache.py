"""Compiled kernels on disk (docs/deployment.md).

numba's own cache keeps stale code when a callee in another file changes, raises when no folder is writable or its
index is cut, and is tied to a path, to time stamps and to one processor. Here an entry is one file, keyed on the
package sources that its module imports, and an unusable cache only means compiling again.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import locket
import numba
import platformdirs
from numba.core import compiler, serialize

from pcac_plugin.numerics.processors import LEVELS, Processor, runnable_levels
from pcac_plugin.runtime import atomic

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^(?:from|import) (pcac_plugin[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_SEAL_BYTES = hashlib.sha256().digest_size
_PATIENCE_SECONDS = 120  # for another process that is compiling; after that it may have been suspended

write_errors: list[str] = []  # one for each kernel that this process compiled and could not keep


class KernelCache:
    """The cache's entries for one kernel and one set of argument types: at most one for each processor.

    An entry opens with a seal, a hash of the sources and of its own content, which exposes stale and damaged code.
    """

    def __init__(self, function: Callable[..., Any], types: tuple[Any, ...], context: Any) -> None:
        self._context, file = context, Path(function.__code__.co_filename)
        self._name = f"{file.stem}.{function.__name__}"
        triple, *processor = context.codegen().magic_tuple()
        self._processor = Processor(*processor)
        closure = serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK
        self._variant = function.__qualname__, closure, types, triple, tools
        self._folders: list[Path] = []
        with contextlib.suppress(OSError):  # no source file to key on
            self._sources = _hash_of_imports(function.__module__) + hashlib.sha256(file.read_bytes()).digest()
            shared = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("pcac"), _label(self._sources))
            self._folders = [shared] if numba.config.CACHE_DIR else [file.parent / "__pycache__", shared]

    def load(self) -> Any:
        """numba's `CompileResult` for this processor, or else for the fastest level that it can run; or None."""
        is_a_level = self._processor in LEVELS.values()  # as under `warm`, which wants no other
        levels = [] if is_a_level else runnable_levels(self._processor.features)
        for processor in (self._processor, *levels):
            for path in self._paths(processor):
                with contextlib.suppress(OSError), path.open("rb") as file:
                    seal, content = file.read(_SEAL_BYTES), file.read()
                    if seal == self._seal(content):
                        return compiler.CompileResult._rebuild(self._context, *pickle.loads(content))
        return None

    def save(self, code: Any) -> None:
        """Keep a `CompileResult` in the first folder that can be written."""
        if code.library.has_dynamic_globals:
            warnings.warn(f"{self._name} cannot be cached: it uses a large global array", stacklevel=1)
            return
        content = serialize.dumps(code._reduce())
        errors = []
        for path in self._paths(self._processor):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic.replacing(path) as file:
                    file.write(self._seal(content) + content)
                return
            except OSError as error:
                errors.append(str(error))
        write_errors.extend(errors[-1:])

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Make other processes that want this entry wait, if a folder can be written."""
        with contextlib.ExitStack() as held:
            for path in self._paths(self._processor):
                with contextlib.suppress(OSError, locket.LockError):  # read-only, no locks, or out of patience
                    path.parent.mkdir(parents=True, exist_ok=True)
                    held.enter_context(locket.lock_file(path.with_suffix(".lock"), timeout=_PATIENCE_SECONDS))
                    break
            yield

    def _seal(self, content: bytes) -> bytes:
        return hashlib.sha256(self._sources + content).digest()

    def _paths(self, processor: Processor) -> list[Path]:
        """Where an entry may be: in NUMBA_CACHE_DIR if set, else beside the source or in the user's cache."""
        return [folder / f"{self._name}.{_label(self._variant, processor)}.nbc" for folder in self._folders]


def _label(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    return next((file.read_bytes() for file in files if file.is_file()), b"")


@functools.cache
def _hash_of_imports(module: str) -> bytes:
    """A hash of the module's source and of all package sources that it imports at its top level."""
    reached, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            for parent, members in _IMPORT.findall(_source(name)):
                pending.append(parent.decode())
                pending += [f"{parent.decode()}.{member}" for member in re.findall(r"\w+", members.decode())]
    return hashlib.sha256(b"".join(map(_source, sorted(reached)))).digest()
