"""Open3D's point clouds and meshes to and from files, with Open3D's own parameters and no patching."""

from __future__ import annotations

import difflib
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pcac_plugin.api import files as api
from pcac_plugin.formats import suffix_of
from pcac_plugin.model.cloud import Cloud, as_names
from pcac_plugin.model.errors import naming
from pcac_plugin.open3d_io import faces, meshes
from pcac_plugin.open3d_io.convert import LEGACY_SHAPES, from_open3d, to_open3d
from pcac_plugin.open3d_io.overwriting import refuse_losses
from pcac_plugin.runtime import atomic

_XYZI: dict[str, Any] = {"format": "xyz", "columns": "x,y,z,intensities"}  # a format of Open3D's tensor class
_MISSPELT = 0.85  # the likeness of two names, from 0 to 1, at one wrong letter in seven


def read_point_cloud(
    filename: atomic.FilePath | Sequence[atomic.FilePath],
    format: str = "auto",
    remove_nan_points: bool = False,
    remove_infinite_points: bool = False,
    print_progress: bool = False,
    *,
    tensor: bool = False,
    **selection: Any,
) -> Any:
    """Read any format that `read` does, as a legacy point cloud or a tensor one.

    format: "pcac", "xyz", "ply" or another format's suffix, to read the file as that whatever its name.
    selection: the keywords of `read`, such as `bounds`, `attributes` and `frame`.
    """
    if isinstance(filename, str | bytes | os.PathLike):
        cloud = _read(os.fsdecode(filename), format, tensor, selection)
    else:
        cloud = api.read(filename, format=None if format == "auto" else format, **selection)
    return to_open3d(remove_points(cloud, remove_nan_points, remove_infinite_points), tensor=tensor)


def read_triangle_mesh(
    filename: atomic.FilePath,
    enable_post_processing: bool = False,
    print_progress: bool = False,
    *,
    tensor: bool = False,
    format: str = "auto",
    **selection: Any,
) -> Any:
    """Read a file that has faces, as a legacy triangle mesh or a tensor one. See `read_point_cloud`."""
    path = os.fsdecode(filename)
    with naming(path):
        return meshes.to_mesh(_read(path, format, tensor, selection), tensor=tensor)


def write_point_cloud(
    filename: atomic.FilePath,
    pointcloud: Any,
    format: str = "auto",
    write_ascii: bool = False,
    compressed: bool = False,
    print_progress: bool = False,
    *,
    drop: Collection[str] = (),
    metadata: Mapping[str, Any] | None = None,
    **options: Any,
) -> bool:
    """Write a legacy or tensor point cloud in any format that `write` does. It returns True or raises.

    format: "pcac" to write .pcac, whatever the file's name. Otherwise the suffix decides, as in Open3D.
    write_ascii, compressed: choose the encoding of PLY and PCD, and never lose anything.
    drop: the names of what may be lost, or "all". That includes what only the file being replaced holds.
    metadata: what to store beside the points, such as a coordinate system.
    options: the keywords of `write`, such as `q`.
    """
    cloud = with_metadata(from_open3d(pointcloud, copy=False), metadata)
    _write(os.fsdecode(filename), cloud, format, write_ascii, compressed, as_names(drop), options)
    return True


def write_triangle_mesh(
    filename: atomic.FilePath,
    mesh: Any,
    write_ascii: bool = False,
    compressed: bool = False,
    write_vertex_normals: bool = True,
    write_vertex_colors: bool = True,
    write_triangle_uvs: bool = True,
    print_progress: bool = False,
    *,
    format: str = "auto",
    drop: Collection[str] = (),
    metadata: Mapping[str, Any] | None = None,
    **options: Any,
) -> bool:
    """Write a legacy or tensor triangle mesh as .pcac or PLY. See `write_point_cloud`."""
    path, drop = os.fsdecode(filename), as_names(drop)
    with naming(path):
        cloud = meshes.from_mesh(mesh, drop if write_triangle_uvs else [*drop, "texture_uvs", "textures"])
    unwanted = {"normals": not write_vertex_normals, "colors": not write_vertex_colors}
    cloud.attributes = {name: values for name, values in cloud.attributes.items() if not unwanted.get(name)}
    _write(path, with_metadata(cloud, metadata), format, write_ascii, compressed, drop, options)
    return True


def remove_points(cloud: Cloud, nan: bool, infinite: bool) -> Cloud:
    """The cloud less the points whose positions have a NaN, an infinity or either."""
    for wanted, test in ((nan, np.isnan), (infinite, np.isinf)):
        if wanted and (found := test(cloud.positions)).any():
            cloud = cloud.take(~found.any(axis=1))
    return cloud


def with_metadata(cloud: Cloud, metadata: Mapping[str, Any] | None) -> Cloud:
    """Add a user's metadata. What the geometry itself says, such as its faces, comes first."""
    given = Cloud(cloud.positions, metadata=metadata)
    elements = {**faces.elements_of(given), **faces.elements_of(cloud)}
    cloud.metadata = given.metadata | cloud.metadata | ({"elements": elements} if elements else {})
    return cloud


def drops_for(cloud: Cloud, drop: Collection[str]) -> list[str]:
    """The names in `drop` that apply to this cloud.

    The others are leave to lose what some replaced file may hold, unless one is all but the name of an attribute.
    """
    unknown = api.unknown_drops(cloud, drop)
    written = [name for name in cloud.attributes if name not in drop]
    for name in unknown:
        if meant := difflib.get_close_matches(name.lower(), written, 1, _MISSPELT):
            raise ValueError(f"there is no {name!r} to drop; to leave out {meant[0]!r}, name that")
    return [name for name in drop if name not in unknown]


def _read(path: str, format: str, tensor: bool, selection: dict[str, Any]) -> Cloud:
    if (suffix_of(path) if format == "auto" else f".{format}") == ".xyzi":
        return api.read(path, **_XYZI | selection)
    named = None if format == "auto" else format
    if not tensor and os.path.isfile(path) and api.reads_as_pcac(path, named):  # the others need not be decoded
        present = api.info(path, frame=selection.get("frame"), format=named).attributes
        selection = {"attributes": [name for name in present if name in LEGACY_SHAPES]} | selection
    return api.read(path, format=named, **selection)


def _write(
    path: str, cloud: Cloud, format: str, as_text: bool, compressed: bool, drop: list[str], options: dict[str, Any]
) -> None:
    refuse_losses(path, cloud, drop)
    drop, suffix = drops_for(cloud, drop), suffix_of(path)
    if format == "pcac" and suffix != ".pcac":
        with atomic.replacing(path) as file:
            api.write(file, cloud, drop=drop, **options)
        return
    encoding = "ascii" if as_text else "binary_compressed" if compressed and suffix == ".pcd" else None
    if encoding and suffix in (".ply", ".pcd"):
        cloud.metadata[suffix[1:]] = {**cloud.metadata.get(suffix[1:], {}), "encoding": encoding}
    api.write(path, cloud, drop=drop, **options)
