"""Whether a chunk gains by prediction from the previous frame, and by which motion."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from pcac_plugin.coders import multiscale
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.coders.interface import UPSAMPLED
from pcac_plugin.coders.lossy_color.inputs import profile_colors
from pcac_plugin.coders.lossy_color.settings import for_residuals
from pcac_plugin.coders.motion.lattice import NodeLattice
from pcac_plugin.coders.motion.prediction import FEWEST_POINTS, GRAY, MARGIN, Motion, VoxelBox
from pcac_plugin.coders.motion.search import find_motion
from pcac_plugin.coders.motion.volume import BRICK_BITS, PHASES, WIDE_TAPS, Volume, pyramid_of, sample_colors
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.coders.upsampling.coder import with_forecast
from pcac_plugin.container.header import Header
from pcac_plugin.model.bounds import as_float64, bounds_of
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import RGB_TO_YUV

_LARGE_POINTS = 1 << 15  # from here, estimates and samples take the place of trials
_OFF_GRID = 0.05  # of a voxel: what float32 can move a position by
_DENSE = 1.8  # voxels in each cell of twice the size; a surface has nearly 4
_COLOR_BLOCK_BITS, _OCTREE_BLOCK_BITS = 6, 7  # only lossy colours gain enough to pay for the smaller blocks
_VECTOR_STEP = 2  # half a voxel
_LEAST_SAVING = 12  # bytes beyond the motion's own: the framing of its stream, and a margin
_TRIAL_SHIFTS = 2, 1, 0  # the octree is tried without so many of its finest levels, until the answer is clear
_DOUBT_BYTES = 1 / 4096  # a voxel: what the finer levels may lose while they learn that a forecast is of no use
_MOST_MEAN_CHANGE = 64  # levels; the profile codes a mean only as far as 128 from gray
_CLEAR_GAIN = 0.7  # an estimate of the colours' bits that is under this share needs no trial


def plan_motion(cloud: Cloud, previous_frame: Cloud, header: Header) -> Motion | None:
    """None unless the chunk is a surface of voxels that the previous frame makes cheaper."""
    if (box := _box_around(cloud.positions)) is None or (current := box.pyramid_of(cloud)) is None:
        return None
    if len(current[0].voxels) < _DENSE * len(current[1].voxels):
        return None
    if (previous := box.pyramid_of(previous_frame)) is None or len(previous[0].voxels) < FEWEST_POINTS:
        return None
    lattice = NodeLattice(previous[BRICK_BITS], _COLOR_BLOCK_BITS if header.lossy else _OCTREE_BLOCK_BITS)
    residuals = lattice.quantize(find_motion(previous, current, lattice), _VECTOR_STEP)
    motion = Motion(box, previous, lattice, _VECTOR_STEP, residuals)
    color_bytes = max(_color_saving(cloud, header, motion, current), 0)
    owed_bytes = max(len(motion.build()) + _LEAST_SAVING - color_bytes, 0)
    if UPSAMPLED in cloud.metadata:
        stream = cloud.metadata[UPSAMPLED]
        octree_pays = len(stream) - len(with_forecast(stream, dataclasses.replace(header, motion=motion))) > owed_bytes
    else:
        octree_pays = _octree_saves(owed_bytes, current, header.model, motion)
    motion.predicts_colors, motion.predicts_octree = color_bytes > 0, octree_pays
    return motion if octree_pays or not owed_bytes else None


def _box_around(positions: np.ndarray) -> VoxelBox | None:
    """None unless the points lie on a grid of cubes."""
    if len(positions) < FEWEST_POINTS or positions.itemsize > 8 or (bounds := bounds_of(positions)) is None:
        return None
    with np.errstate(all="ignore"):
        offsets = as_float64(sample_of(positions, _LARGE_POINTS)) - bounds.low
        gaps = np.diff(np.sort(offsets, axis=0), axis=0)
        if not np.isfinite(offsets).all() or not gaps.any():
            return None
        spacing = offsets.max() / np.rint(offsets.max() / np.median(gaps[gaps > 0]))
        size = np.rint(np.subtract(bounds.high, bounds.low) / spacing) + 1
        if not (np.abs(offsets / spacing - np.rint(offsets / spacing)).max() < _OFF_GRID and size.max() < 2**20):
            return None
    box = VoxelBox(float(spacing), bounds.low, tuple(map(int, size)))
    return box if box.is_legal else None


def _octree_saves(size_bytes: float, current: list[Volume], model: bytes, motion: Motion) -> bool:
    """Whether the forecast surely saves more than so many bytes. Coarse levels gain most, so they are tried first."""
    for shift in _TRIAL_SHIFTS:
        voxels, forecasts = current[shift].voxels - (MARGIN >> shift), (None, motion.moved_voxels >> shift)
        alone, with_it = (len(octree.encode(voxels, model, forecast)) for forecast in forecasts)
        if alone - with_it > size_bytes + bool(shift) * _DOUBT_BYTES * len(current[0].voxels):
            return True
        if (alone - with_it) * 4**shift < size_bytes or with_it >= alone:  # each level has four times the nodes
            break
    return False


def _color_saving(cloud: Cloud, header: Header, motion: Motion, current: list[Volume]) -> float:
    """The bytes that lossy colours surely save."""
    lossy = header.lossy
    if lossy is None or lossy.profile != "multiscale" or not np.isfinite(cloud.positions).all():
        return 0.0
    rgb = profile_colors(cloud.attributes["colors"], header.color_range)[0]
    residuals = rgb - motion.color_offsets(cloud.positions)
    if abs(residuals.mean(axis=0, dtype=np.float64) - GRAY).max() > _MOST_MEAN_CHANGE:
        return 0.0
    settings = lossy, for_residuals(lossy)
    if len(cloud) > _LARGE_POINTS and len(current[0].voxels) == len(cloud):
        levels = np.rint(residuals.clip(0, 255)).astype(np.uint8)
        pyramids = current, pyramid_of(current[0].voxels, levels, len(current), len(cloud)) or current
        alone, predicted = (_estimated_bytes(each, own.q) for each, own in zip(pyramids, settings, strict=True))
        if predicted < _CLEAR_GAIN * alone:
            return (alone - predicted) / 2
    points = as_float64(cloud.positions)
    trials = zip((rgb, residuals), settings, strict=True)
    alone, predicted = (len(multiscale.encode(points, each, own, header.model)[0]) for each, own in trials)
    return alone - predicted


def _estimated_bytes(pyramid: list[Volume], q: float) -> float:
    """Roughly what a wavelet coder spends on luma: on each cell's difference from the coarser cell that holds it."""
    bits = 0.0
    for fine, coarse in itertools.pairwise(pyramid):
        cells, colors = sample_of(fine.voxels, _LARGE_POINTS), sample_of(fine.colors, _LARGE_POINTS)
        around = sample_colors(coarse, cells * np.int32(PHASES // 2) - np.int32(PHASES // 4), WIDE_TAPS)[:, :3]
        sizes = np.abs((colors - around) @ RGB_TO_YUV[0]) * np.sqrt(len(pyramid[0].voxels) / len(fine.voxels)) / q
        bits += float(np.mean(np.log2(np.maximum(2 * sizes, 1)))) * len(fine.voxels)  # a bit for each doubling
    return bits / 8
