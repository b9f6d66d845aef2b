"""Clouds, meshes, folders of them and .npz archives, as shapes."""

from __future__ import annotations

import contextlib
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from pcac_plugin import formats
from pcac_plugin.api import files as api
from pcac_plugin.model import errors
from pcac_plugin.model.cloud import Cloud, true_metadata
from pcac_plugin.model.embedding import is_embedding
from pcac_plugin.model.errors import CorruptError, PcacError
from pcac_plugin.runtime import lazy
from pcac_plugin.shapes.embedding import Embedding
from pcac_plugin.shapes.files import FilePath, files_under
from pcac_plugin.shapes.sampling import POINTS, ShapeFrame, Up, to_shape

CloudLike = Cloud | ArrayLike | FilePath

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".off", ".stl")
SUFFIXES = (".pcac", *MESH_SUFFIXES, *formats.READABLE)

_MESH_POINTS = 16 * POINTS


class Collection(NamedTuple):
    """Shapes, with a name and a group for each, and the reasons why any files were left out."""

    shapes: np.ndarray
    names: list[str]
    groups: list[str]
    skipped: list[str]


def to_cloud(source: CloudLike) -> Cloud:
    """The cloud itself, or that of some positions or a file. A mesh gives points spread evenly over its faces."""
    return _with_faces_sampled(_read(source, attributes=True))


def shape_of(source: CloudLike, up: Up | None = None) -> tuple[np.ndarray, ShapeFrame]:
    """A source's shape and frame. Unless `up` is given, it is what the source's embedding records, or else z."""
    with naming(source):
        cloud = _read(source, attributes=False)
        return to_shape(_with_faces_sampled(cloud).positions, up or _recorded_up(cloud))


def collect(source: FilePath, *, up: Up | None = None, training: bool = False, progress: bool = False) -> Collection:
    """The clouds and meshes in and below a folder, grouped by subfolder, or the clouds of an .npz archive.

    An archive has `points` (N, M, 3), and may have `names`, `labels`, `class_names` and `is_test`.
    training: leave out what an archive marks with `is_test`.
    """
    path = Path(source)
    entries = _archive_entries(path, training) if formats.suffix_of(path) == ".npz" else _folder_entries(path)
    shapes, names, groups, skipped = [], [], [], []
    for cloud, name, group in tqdm(entries, "reading", unit=" clouds", leave=False, disable=not progress):
        try:
            with naming(cloud if isinstance(cloud, Path) else name):
                shapes.append(shape_of(cloud, up)[0])
        except (PcacError, OSError, ValueError) as error:
            skipped.append(str(error))
        else:
            names.append(name)
            groups.append(group)
    if not shapes:
        raise ValueError(f"{path}: no usable clouds or meshes" + (f" ({skipped[0]})" if skipped else ""))
    return Collection(np.stack(shapes), names, groups, skipped)


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """If the source is a path, start the message of an error about its content with it."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    try:
        with errors.naming(name):
            yield
    except ValueError as error:
        if name is None or str(error).startswith(f"{name}: "):
            raise
        raise ValueError(f"{name}: {error}") from error


def _read(source: CloudLike, *, attributes: bool) -> Cloud:
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Cloud) else Cloud(source)
    if formats.suffix_of(source) in MESH_SUFFIXES:
        return Cloud(_read_mesh(Path(source)))
    return api.read(source, attributes=None if attributes else ())


def _with_faces_sampled(cloud: Cloud) -> Cloud:
    triangles = _triangles(cloud)
    return Cloud(_sample_surface(cloud.positions[triangles])) if len(triangles) else cloud


def _recorded_up(cloud: Cloud) -> Up:
    if is_embedding(stored := true_metadata(cloud).get("embedding")):
        with contextlib.suppress(CorruptError):  # an embedding that cannot be read can still be replaced
            return Embedding.unpack(stored).frame.up
    return "z"


def _folder_entries(folder: Path) -> list[tuple[CloudLike, str, str]]:
    names = [Path(file).relative_to(folder) for file in files_under(folder, SUFFIXES)]
    return [(folder / name, name.as_posix(), name.parts[0] if name.parent.name else ".") for name in names]


def _archive_entries(path: Path, training: bool) -> list[tuple[CloudLike, str, str]]:
    try:
        with open(path, "rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file))
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise CorruptError(f"{path}: not a sound .npz archive: {error}") from error
    points = arrays.get("points", next(iter(arrays.values())) if len(arrays) == 1 else np.empty(0))
    if points.ndim != 3 or points.shape[2] != 3:
        held = {name: array.shape for name, array in arrays.items()}
        raise ValueError(f"{path}: expected an array `points` of shape (clouds, points, 3), but found {held}")

    def column(name: str, default: ArrayLike) -> np.ndarray:
        values = np.ravel(arrays.get(name, default))
        if len(values) != len(points):
            raise ValueError(f"{path}: `{name}` has {len(values)} entries for {len(points)} clouds")
        return values

    names, labels = column("names", range(len(points))), column("labels", [""] * len(points))
    classes = dict(enumerate(np.ravel(arrays.get("class_names", []))))
    held_out = column("is_test", [False] * len(points)).astype(bool) & training
    return [(points[at], str(names[at]), str(classes.get(labels[at], labels[at]))) for at in np.flatnonzero(~held_out)]


def _read_mesh(path: Path) -> np.ndarray:
    trimesh = lazy.load("trimesh", extra="shapes")
    with open(path, "rb") as file:
        try:
            scene = trimesh.load_scene(file, path.suffix.lower()[1:], process=False, skip_materials=True)
            triangles = scene.to_mesh().triangles
        except Exception as error:  # trimesh's parsers raise whatever a bad file provokes
            raise CorruptError(f"{path}: not a sound mesh: {error}") from error
    with naming(path):
        return _sample_surface(triangles)


def _triangles(cloud: Cloud) -> np.ndarray:
    """(T, 3) indices of points: the faces of a PLY mesh, each cut into a fan."""
    face = cloud.metadata.get("elements", {}).get("face", {})
    lists = face.get("vertex_indices", face.get("vertex_index", np.empty((0, 3), int)))
    if isinstance(lists, dict):
        counts, indices = lists["counts"].astype(int), lists["values"].astype(int)
    else:
        counts, indices = np.full(len(lists), lists.shape[-1]), lists.ravel().astype(int)
    if len(indices) and not 0 <= indices.min() <= indices.max() < len(cloud):
        raise CorruptError("a face names a point that is not there")
    first = np.repeat(np.cumsum(counts) - counts, counts)
    last = np.flatnonzero(np.arange(len(indices)) - first >= 2)
    return indices[np.stack([first[last], last - 1, last], axis=1)]


def _sample_surface(triangles: np.ndarray) -> np.ndarray:
    """Points drawn by area from (T, 3, 3) corners, whatever the order of the triangles."""
    triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))].astype(np.float64)
    triangles = triangles[np.lexsort(triangles.sum(axis=1).T)]
    edges = triangles[:, 1:] - triangles[:, :1]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1)
    if not areas.any():
        raise ValueError("the mesh has no faces with any area")
    rng = np.random.default_rng(0)
    chosen = rng.choice(len(areas), _MESH_POINTS, p=areas / areas.sum())
    return np.einsum("nc,ncx->nx", rng.dirichlet((1, 1, 1), _MESH_POINTS), triangles[chosen])
