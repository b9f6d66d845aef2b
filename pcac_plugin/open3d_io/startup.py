"""Call a function, which patches Open3D, at the moment when it is imported.

`pcac hook install` copies this file into an environment, where every Python process runs it. So it imports nothing
until Open3D has loaded, and does no harm once pcac is uninstalled.
"""

import sys

TYPE_CHECKING = False  # importing `typing` would cost more than all the rest
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def call_after_import(function: str) -> None:
    """Call the function named "module:function" now if Open3D is loaded, and otherwise right after it loads."""
    _FINDER.function = function
    if "open3d" in sys.modules:
        _call(function)
    elif _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def cancel() -> None:
    """Stop waiting for Open3D."""
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)


class _Finder:
    """Finds Open3D as the other finders do. It stays in place, since a search need not be followed by an import."""

    function = ""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "open3d":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                _call_after_loading(spec, self.function)
                return spec
        return None


_FINDER = _Finder()


def _call_after_loading(spec: "ModuleSpec", function: str) -> None:
    if spec.loader is None:  # a mere folder named open3d
        return
    load = spec.loader.exec_module

    def load_and_call(module: "ModuleType") -> None:
        load(module)
        if module.__name__ == "open3d":  # some loaders serve many modules
            _call(function)

    spec.loader.exec_module = load_and_call  # type: ignore[method-assign]


def _call(function: str) -> None:
    from importlib.util import find_spec
    from pkgutil import resolve_name

    if find_spec(function.partition(".")[0]):
        resolve_name(function)()
