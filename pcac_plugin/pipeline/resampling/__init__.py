"""The loss that `resample=` asks for, applied before anything is coded (docs/lossy-geometry.md).

Dense voxel surfaces are upsampled, chunk by chunk. All other points are merged, into one a cell.
"""

from __future__ import annotations

import functools
from concurrent.futures import Executor

import numpy as np

from pcac_plugin.coders.upsampling.lattice import find_voxels
from pcac_plugin.model.cloud import Cloud, rows
from pcac_plugin.model.errors import DataLossError
from pcac_plugin.model.options import Options
from pcac_plugin.model.selection import indexed_elements
from pcac_plugin.pipeline.resampling.merging import merge
from pcac_plugin.pipeline.resampling.transfer import Palette
from pcac_plugin.pipeline.rounding import round_attributes
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.tasks import run_in_order

_SAME_STEP = 1.002  # a step this near to the voxel size is that size, as the format holds it


def resample(cloud: Cloud, options: Options, executor: Executor | None) -> list[Cloud]:
    """The new points in groups, whose metadata are hints for their coders. An upsampled group is one chunk."""
    step = options.resample
    assert step is not None
    _check_layout(cloud)
    palette = Palette.of(cloud)
    placed = np.isfinite(cloud.positions).all(axis=1)
    cloud = rows(cloud, slice(None) if placed.all() else np.flatnonzero(placed))
    if not len(cloud):
        return [cloud]
    if 0 < (side := longest_side(cloud.positions)) < step:
        raise ValueError(f"resample={step:g} is too coarse: the whole cloud is only {side:.4g} across")
    lattice, voxels = find_voxels(cloud.positions) or (None, None)
    if lattice and step < lattice.size * _SAME_STEP:
        return [cloud]
    groups = []
    if lattice and options.upsample and options.effort_settings.learned:
        surfaces = lazy.load("pcac_plugin.pipeline.resampling.surfaces")
        surface, regions = surfaces.dense_regions(cloud, lattice, voxels, options)
        upsample = functools.partial(
            surfaces.upsample, surface=surface, palette=palette, effort=options.effort_settings
        )
        tasks = (functools.partial(upsample, rows(cloud, region.rows), region.voxels) for region in regions)
        is_left = np.ones(len(cloud), bool)
        for region, group in zip(regions, run_in_order(tasks, options.threads, executor), strict=True):
            if group is not None:
                groups.append(group)
                is_left[region.rows] = False
        cloud = rows(cloud, np.flatnonzero(is_left)) if groups else cloud
    if len(cloud):
        groups.append(merge(cloud, step, lattice, palette))
    return [round_attributes(group, options) for group in groups]  # averaged normals have left their steps


def _check_layout(cloud: Cloud) -> None:
    if names := indexed_elements(cloud.metadata) + ["grid"] * ("grid" in cloud.metadata):
        raise DataLossError(
            f"resampling makes new points, which {' and '.join(map(repr, names))} cannot follow; "
            f"to go on without, pass drop={names!r}"
        )


def longest_side(positions: np.ndarray) -> float:
    """Of the box around finite positions."""
    return max(float(axis.max()) - float(axis.min()) for axis in positions.T)
