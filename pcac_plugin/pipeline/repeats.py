"""Keep cheap the repeated points that `precision=` makes of a voxel surface.

How many points each position has can cost more than the finer positions did, and attributes lose their neighbours.
So the reader may be left to do the rounding; or else repeats that have no order to keep go from dark to bright.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.coders.upsampling.lattice import find_voxels
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import Cloud, rows
from pcac_plugin.model.colors import RGB_TO_YUV
from pcac_plugin.model.options import Options
from pcac_plugin.pipeline import codec
from pcac_plugin.pipeline.rounding import round_positions

_PATCHES, _PATCH_POINTS = 3, 4096
_FEWEST_POINTS = 1024  # in a smaller cloud the few bytes at stake are not worth a trial
_SAMPLE_BIAS = 0.8  # the octree has more to learn than the counts of repeats, so a sample overstates its cost
_NEAR_VOXELS = 4  # along a patch, for each point on a line through it: a surface has 1, and LiDAR tens
_MANY_REPEATS = 3  # points on a position; fewer are better left in the order of their finer positions


def is_smaller_unrounded(cloud: Cloud, color_range: int, options: Options) -> bool:
    """Judged by coding patches both ways, if they lie close together on a lattice."""
    if len(cloud) < _FEWEST_POINTS or cloud.positions.itemsize > 8 or not options.effort_settings.learned:
        return False
    if not _is_voxel_surface(_patches(cloud, 1, _FEWEST_POINTS).positions):
        return False
    assert options.precision is not None
    sample = _patches(cloud, _PATCHES, _PATCH_POINTS)
    rounded = round_positions(sample, options.precision)
    if np.array_equal(rounded.positions, sample.positions):
        return False
    if not options.keep_order and (order := order_by_brightness(rounded)) is not None:
        rounded = rows(rounded, order)
    trial = dataclasses.replace(options, effort=options.effort_settings.estimator, profile=Options.profile, r=None)

    def size_bytes(points: Cloud) -> int:
        points.color_range = color_range
        header = codec.settle_header(points, color_range, trial)
        return ChunkEncoder(points, header, trial).encode(header.lossy).size_bytes

    return _SAMPLE_BIAS * size_bytes(sample) < size_bytes(rounded)


def order_by_brightness(cloud: Cloud) -> np.ndarray | None:
    """If positions have many points that differ only in colour, the order that makes those colours smooth."""
    colors = cloud.attributes.get("colors")
    if colors is None or len(cloud.attributes) > 1 or colors.shape[1:] not in ((3,), (4,)) or colors.dtype.kind == "c":
        return None
    patch = _patches(cloud, 1, _FEWEST_POINTS).positions
    if len(patch) < _FEWEST_POINTS or len(patch) < _MANY_REPEATS * len(np.unique(patch, axis=0)):
        return None
    with np.errstate(all="ignore"):
        return np.argsort(colors[:, :3] @ RGB_TO_YUV[0], kind="stable")


def _patches(cloud: Cloud, patches: int, patch_points: int) -> Cloud:
    with np.errstate(all="ignore"):
        return rows(cloud, sample_patches(as_float64(cloud.positions), patches, patch_points))


def _is_voxel_surface(patch: np.ndarray) -> bool:
    found = find_voxels(patch) if np.isfinite(patch).all() else None
    return found is not None and found[1].max() < _NEAR_VOXELS * len(patch) ** 0.5
