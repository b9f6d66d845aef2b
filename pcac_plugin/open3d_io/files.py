"""Open3D point clouds to and from files, with Open3D's own parameters and no patching."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

import numpy as np

from pcac_plugin.api import files as api
from pcac_plugin.formats import notes, suffix_of
from pcac_plugin.formats.job import ALL, Job
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, DataLossError
from pcac_plugin.open3d_io.convert import LEGACY_SHAPES, fits_legacy, from_open3d, to_open3d
from pcac_plugin.runtime import atomic


def read_point_cloud(
    filename: atomic.FilePath,
    format: str = "auto",
    remove_nan_points: bool = False,
    remove_infinite_points: bool = False,
    print_progress: bool = False,
    *,
    tensor: bool = False,
    **selection: Any,
) -> Any:
    """Read any format that `read` does, as a legacy point cloud or a tensor one.

    format: "pcac" to insist on .pcac, whatever the file's name.
    selection: the keywords of `read`, such as `bounds` and `attributes`.
    """
    path = os.fsdecode(filename)
    if format not in ("auto", "pcac", suffix_of(path)[1:]):
        raise ValueError(f"{path}: format must be 'auto', 'pcac' or the file's own suffix, not {format!r}")
    if format == "pcac" or api.reads_as_pcac(path):
        cloud = _read_pcac(path, tensor, **selection)
    else:
        cloud = api.read(path, **selection)
    return to_open3d(remove_points(cloud, remove_nan_points, remove_infinite_points), tensor=tensor)


def write_point_cloud(
    filename: atomic.FilePath,
    pointcloud: Any,
    format: str = "auto",
    write_ascii: bool = False,
    compressed: bool = False,
    print_progress: bool = False,
    *,
    drop: Collection[str] = (),
    **options: Any,
) -> bool:
    """Write a legacy or tensor point cloud in any format that `write` does. It returns True or raises.

    format: "pcac" to write .pcac, whatever the file's name. Open3D's three flags have no effect.
    drop: the names of what may be lost, or "all". That includes what only the .pcac file being replaced holds.
    options: the keywords of `write`, such as `q`.
    """
    path, cloud = os.fsdecode(filename), from_open3d(pointcloud, copy=False)
    if os.path.isfile(path) and api.reads_as_pcac(path):
        _refuse_losses(path, cloud, {drop} if isinstance(drop, str) else set(drop))
    if format == "pcac" and suffix_of(path) != ".pcac":
        with atomic.replacing(path) as file:
            api.write(file, cloud, drop=drop, **options)
    else:
        api.write(path, cloud, drop=drop, **options)
    return True


def remove_points(cloud: Cloud, nan: bool, infinite: bool) -> Cloud:
    """The cloud less the points whose positions have a NaN, an infinity or either."""
    for wanted, test in ((nan, np.isnan), (infinite, np.isinf)):
        if wanted and (found := test(cloud.positions)).any():
            cloud = cloud.take(~found.any(axis=1))
    return cloud


def _read_pcac(path: str, tensor: bool, *, bounds: Any = None, attributes: Any = None, **limits: Any) -> Cloud:
    with api.open(path, **limits) as reader:
        if attributes is None and not tensor:  # the others need not be decoded
            attributes = [name for name in reader.info.attributes if name in LEGACY_SHAPES]
        return reader.read(bounds=bounds, attributes=attributes)


def _refuse_losses(path: str, cloud: Cloud, drop: set[str]) -> None:
    """Raise if the file has something that `cloud` lacks and that Open3D may have shed unseen on reading it."""
    if ALL in drop:
        return
    try:
        with api.open(path) as reader:
            info, metadata = reader.info, reader.metadata
    except CorruptError:
        return  # no cloud can have been read from it
    lost = [field.name for field in info.fields[1:] if field.name not in cloud.attributes and not fits_legacy(*field)]
    job = Job(".pcac", [Cloud(np.empty((0, 3)), metadata=metadata)], info.count, drop)
    lost += job.facts("elements")
    if "metadata" not in drop:
        lost += notes.collect(job, held=["elements"])
    if lost := [name for name in lost if name not in drop]:
        raise DataLossError(
            f"{path}: replacing it with this Open3D cloud would lose {', '.join(map(repr, lost))}. "
            f"Write to another name, or pass drop={lost} or drop={ALL!r} to this call or to register()"
        )
