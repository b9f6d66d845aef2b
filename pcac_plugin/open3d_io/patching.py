"""`register`: wrappers for Open3D's I/O functions, which take .pcac and forward all else untouched.

The wrappers are module-level functions that find the originals by themselves, so a worker can unpickle one before
it has imported Open3D.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pcac_plugin.api import files as api
from pcac_plugin.api.convert import outline
from pcac_plugin.api.request import Request
from pcac_plugin.container.layout import MAGIC
from pcac_plugin.formats import suffix_of
from pcac_plugin.model.cloud import as_names
from pcac_plugin.model.options import Options
from pcac_plugin.model.splats import are_splats
from pcac_plugin.open3d_io import convert, faces, files, splats, startup
from pcac_plugin.open3d_io.library import import_open3d
from pcac_plugin.runtime.atomic import FilePath

Function = Callable[..., Any]

ENTRY_POINT = f"{__name__}:patch"  # the hooks that are installed in users' environments name it, so it must stay

# Ways to say one thing.
_RIVAL_OPTIONS = {"q", "psnr", "bpp", "size_bytes"}, {"precision", "resample", "splat_q"}, {"splat_q", "size_bytes"}

_slots: dict[Function, str] = {}  # each wrapper's place under `open3d`
_originals: dict[Function, Function] = {}  # never emptied, as a wrapper can outlive `unregister`
_defaults: dict[str, Any] = {}
_patched = False


def register(*, drop: Collection[str] = (), metadata: Mapping[str, Any] | None = None, **options: Any) -> None:
    """Make `open3d.io` and `open3d.t.io` read and write .pcac, here and in worker processes started from now on.

    The keywords are those of `write_point_cloud`. They become its defaults, in place of any given before.
    """
    Options(**options)  # a mistake shows here, not at the end of a long pipeline
    patch()
    _set_defaults({"drop": drop, "metadata": metadata, **options})


def unregister() -> None:
    """Give Open3D its own functions back, and forget the defaults."""
    global _patched
    startup.cancel()
    _defaults.clear()
    _inherited_settings().pop(__name__, None)
    if _patched:
        for wrapper in _slots:
            setattr(*_slot(wrapper), _originals[wrapper])
        _patched = False


def patch() -> None:
    """Put the wrappers in place, once."""
    global _patched
    import_open3d()
    if not _patched:
        for wrapper in _slots:
            wrapper.__doc__ = _original(wrapper).__doc__
            setattr(*_slot(wrapper), wrapper)
        _patched = True


class _Registration:
    """Repeats `register` in the process that unpickles it, without importing Open3D there."""

    def __reduce__(self) -> tuple[Function, tuple[Any, ...]]:
        return _inherit, (_defaults,)


def _inherit(defaults: Mapping[str, Any]) -> _Registration:
    startup.call_after_import(ENTRY_POINT)
    _set_defaults(defaults)
    return _Registration()


def _set_defaults(defaults: Mapping[str, Any]) -> None:
    global _defaults
    _defaults = dict(defaults)
    _inherited_settings()[__name__] = _Registration()


def _inherited_settings() -> dict[str, Any]:
    """What `multiprocessing` pickles for every child. An unpatched spawned worker would read empty clouds."""
    import multiprocessing

    return getattr(multiprocessing.current_process(), "_config", {})


def _with_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    overridden = {name for rivals in _RIVAL_OPTIONS if rivals & options.keys() for name in rivals}
    return {name: value for name, value in _defaults.items() if name not in overridden} | dict(options)


def _slot(wrapper: Function) -> tuple[Any, str]:
    *modules, name = _slots[wrapper].split(".")
    return functools.reduce(getattr, modules, import_open3d()), name


def _original(wrapper: Function) -> Function:
    return _originals.setdefault(wrapper, getattr(*_slot(wrapper)))


def _replaces(slot: str, is_ours: Callable[..., bool]) -> Callable[[Function], Function]:
    """Make a handler of .pcac into the wrapper for `slot`. `is_ours` sees every call's arguments."""

    def decorate(handler: Function) -> Function:
        @functools.wraps(handler)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return (handler if is_ours(*args, **kwargs) else _original(wrapper))(*args, **kwargs)

        _slots[wrapper] = slot
        return wrapper

    return decorate


def _reads_pcac(filename: Any = None, format: Any = "auto", *_: Any, **__: Any) -> bool:
    return format in ("auto", "pcac") and _writes_pcac(filename, format=format)


def _writes_pcac(filename: Any = None, pointcloud: Any = None, format: Any = "auto", *_: Any, **__: Any) -> bool:
    return isinstance(filename, FilePath) and (format == "pcac" or suffix_of(filename) == ".pcac")


def _names_pcac(filename: Any = None, *_: Any, format: Any = "auto", **__: Any) -> bool:
    """For the functions that have no `format` of Open3D's own."""
    return _writes_pcac(filename, format=format)


def _decodes_pcac(bytes: Any = None, format: Any = "auto", *_: Any, **__: Any) -> bool:
    if not isinstance(bytes, builtins.bytes | bytearray | memoryview):
        return False
    return bool(format == "mem::pcac" or (format == "auto" and bytes[: len(MAGIC)] == MAGIC))


def _encodes_pcac(pointcloud: Any = None, format: Any = "auto", *_: Any, **__: Any) -> bool:
    return bool(format == "mem::pcac")


@_replaces("io.read_point_cloud", _reads_pcac)
def read_point_cloud(*args: Any, **kwargs: Any) -> Any:
    return files.read_point_cloud(*args, tensor=False, **kwargs)


@_replaces("t.io.read_point_cloud", _reads_pcac)
def read_tensor_cloud(*args: Any, **kwargs: Any) -> Any:
    return files.read_point_cloud(*args, tensor=True, **kwargs)


@_replaces("io.write_point_cloud", _writes_pcac)
def write_point_cloud(
    filename: FilePath,
    pointcloud: Any,
    format: str = "auto",
    write_ascii: bool = False,
    compressed: bool = False,
    print_progress: bool = False,
    **options: Any,
) -> bool:
    convert.require_class(pointcloud, "PointCloud", tensor=False)
    return files.write_point_cloud(filename, pointcloud, "pcac", **_with_defaults(options))


@_replaces("t.io.write_point_cloud", _names_pcac)
def write_tensor_cloud(
    filename: FilePath,
    pointcloud: Any,
    write_ascii: bool = False,
    compressed: bool = False,
    print_progress: bool = False,
    gaussian_splat_antialias: bool = False,
    *,
    format: str = "auto",
    **options: Any,
) -> bool:
    convert.require_class(pointcloud, "PointCloud", tensor=True)
    return files.write_point_cloud(filename, pointcloud, "pcac", **_with_defaults(options))


@_replaces("io.read_triangle_mesh", _names_pcac)
def read_triangle_mesh(*args: Any, **kwargs: Any) -> Any:
    return files.read_triangle_mesh(*args, tensor=False, **kwargs)


@_replaces("t.io.read_triangle_mesh", _names_pcac)
def read_tensor_mesh(*args: Any, **kwargs: Any) -> Any:
    return files.read_triangle_mesh(*args, tensor=True, **kwargs)


@_replaces("io.write_triangle_mesh", _names_pcac)
def write_triangle_mesh(filename: FilePath, mesh: Any, *flags: bool, **keywords: Any) -> bool:
    convert.require_class(mesh, "TriangleMesh", tensor=False)
    return files.write_triangle_mesh(filename, mesh, *flags, **_with_defaults(keywords))


@_replaces("t.io.write_triangle_mesh", _names_pcac)
def write_tensor_mesh(filename: FilePath, mesh: Any, *flags: bool, **keywords: Any) -> bool:
    convert.require_class(mesh, "TriangleMesh", tensor=True)
    return files.write_triangle_mesh(filename, mesh, *flags, **_with_defaults(keywords))


@_replaces("io.read_point_cloud_from_bytes", _decodes_pcac)
def read_point_cloud_from_bytes(
    bytes: bytes,
    format: str = "auto",
    remove_nan_points: bool = False,
    remove_infinite_points: bool = False,
    print_progress: bool = False,
    **selection: Any,
) -> Any:
    cloud = api.decode(bytes, **selection)
    return convert.to_open3d(files.remove_points(cloud, remove_nan_points, remove_infinite_points))


@_replaces("io.write_point_cloud_to_bytes", _encodes_pcac)
def write_point_cloud_to_bytes(
    pointcloud: Any,
    format: str = "auto",
    write_ascii: bool = False,
    compressed: bool = False,
    print_progress: bool = False,
    **options: Any,
) -> bytes:
    convert.require_class(pointcloud, "PointCloud", tensor=False)
    options = _with_defaults(options)
    cloud = files.with_metadata(convert.from_open3d(pointcloud, copy=False), options.pop("metadata", None))
    with io.BytesIO() as file:
        api.write(file, cloud, drop=files.drops_for(cloud, as_names(options.pop("drop", ()))), **options)
        return file.getvalue()


@_replaces("io.read_file_geometry_type", _reads_pcac)
def read_file_geometry_type(filename: FilePath, /) -> Any:
    kinds = import_open3d().io.FileGeometry
    contents = outline(os.fsdecode(filename), Request.of())
    if are_splats(contents.attributes) and splats.known_to_open3d():
        return kinds.CONTAINS_POINTS | kinds.CONTAINS_GAUSSIAN_SPLATS
    return kinds.CONTAINS_POINTS | kinds.CONTAINS_TRIANGLES if faces.has_faces(contents) else kinds.CONTAINS_POINTS
