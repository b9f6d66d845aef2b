"""The one way to import a module late, so that a command pays only for what it uses.

A late import may meet a fork in another thread. The child would inherit the module half done, with no thread to finish
it, so a fork waits for it. That takes the lock here, which is held only the first time that a module is asked for.
"""

from __future__ import annotations

import contextlib
import importlib
import logging  # noqa: F401  # see the end of this file
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import lazy_loader

_importing = threading.RLock()
_held_for_a_fork: list[Any] = [_importing]
_loaded: dict[str, ModuleType] = {}


def load(name: str, extra: str | None = None) -> ModuleType:
    """The module with this full name. If it needs an optional library, `extra` names what installs that."""
    if name not in _loaded:
        with _first_import(extra):
            _loaded[name] = importlib.import_module(name)
    return _loaded[name]


def exports(package: str, extra: str | None = None) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__` for a package whose `__init__.pyi` lists its public names."""
    module = sys.modules[package]
    find, list_names, names = lazy_loader.attach_stub(package, module.__file__)

    def get(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with _first_import(extra):
            setattr(module, name, value := find(name))
        return value

    return get, list_names, names


def make_forks_wait_for(lock: Any) -> None:
    """Keep a child from inheriting this lock while it is held. Whoever holds it must not call `load`."""
    _held_for_a_fork.append(lock)


@contextlib.contextmanager
def _first_import(extra: str | None) -> Iterator[None]:
    try:
        with _importing:
            yield
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise ImportError(f"{error.name} is missing; it comes with: pip install 'pcac-plugin[{extra}]'") from error


def _before_fork() -> None:
    for lock in _held_for_a_fork:  # the list may grow while the first is awaited
        lock.acquire()


def _after_fork() -> None:
    for lock in reversed(_held_for_a_fork):
        lock.release()


# Later hooks run first. This one must come before that of `logging`, whose lock the awaited import may need.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
