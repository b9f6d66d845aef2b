"""How far one cloud is from another, as MPEG's pc_error measures it with its default settings."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcac_plugin.api.files import read
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import RGB_TO_YUV
from pcac_plugin.model.errors import PcacError
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.tasks import run_in_order

_NEIGHBOR_COUNTS = (2, 8, 30)  # the search widens only where all the neighbours so far are equally near
_BATCH_POINTS = 1 << 15  # few enough for a batch's arrays to stay in the cache


class Psnr(NamedTuple):
    """Peak signal-to-noise ratios in dB, infinite where there is no error."""

    y: float
    u: float
    v: float

    @property
    def yuv(self) -> float:
        """The three, weighted 6:1:1."""
        return (6 * self.y + self.u + self.v) / 8


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Each error is the worse of the two directions."""

    points: tuple[int, int]
    differing: tuple[str, ...]  # "positions" and the attributes that are not the same bits in the same order
    position_rms: float  # distance to the other cloud's nearest point; its square is pc_error's p2point MSE
    position_max: float  # the Hausdorff distance
    psnr: Psnr | None  # None unless both clouds have RGB colours

    @property
    def identical(self) -> bool:
        return not self.differing


class Sites(NamedTuple):
    """A cloud's distinct finite positions, each with the mean colour of the points on it."""

    positions: np.ndarray  # (N, 3)
    rgb: np.ndarray | None  # (N, 3) in 255ths of the range
    eight_bit: bool  # pc_error keeps means of such colours whole


class Match(NamedTuple):
    """What each of one cloud's sites finds nearest in the other cloud."""

    distance: np.ndarray  # (N,)
    rgb_error: np.ndarray | None  # (N, 3) in 255ths of the range


def color_psnr(reference: np.ndarray, decoded: np.ndarray, color_range: float = 255) -> Psnr:
    """PSNR of two (N, 3) arrays of RGB colours whose rows correspond."""
    return _decibels(_yuv_mse(np.subtract(reference, decoded, dtype=np.float64)), color_range)


def compare(
    reference: Cloud | str | os.PathLike[str],
    other: Cloud | str | os.PathLike[str],
    *,
    color_range: int | None = None,
    threads: int | None = None,
) -> Comparison:
    """Position error and colour PSNR between two clouds or files, whose points may differ in order and number.

    Each point is matched with the nearest of the other cloud. Points on one position count once, with their mean
    colour. Points whose position or colour is not finite take no part. `color_range` overrides both clouds' own.
    """
    first, second = (cloud if isinstance(cloud, Cloud) else read(cloud) for cloud in (reference, other))
    first, second = with_settled_ranges(first, second, color_range)
    points, differing = (len(first), len(second)), _differing(first, second)
    if not {"positions", "colors"} & set(differing):
        return Comparison(points, differing, 0.0, 0.0, Psnr(np.inf, np.inf, np.inf) if has_rgb(first) else None)
    tasks = (functools.partial(sites_of, cloud) for cloud in (first, second))
    ours, theirs = run_in_order(tasks, threads if len(first) > _BATCH_POINTS else 1)
    matches = [match(ours, theirs, threads)]
    if not np.array_equal(ours.positions, theirs.positions):  # otherwise the way back has the same errors
        matches.append(match(theirs, ours, threads))
    errors = [_yuv_mse(found.rgb_error) for found in matches if found.rgb_error is not None]
    return Comparison(
        points,
        differing,
        position_rms=max(float(np.linalg.norm(d) / np.sqrt(max(len(d), 1))) for d, _ in matches),
        position_max=max(float(d.max(initial=0)) for d, _ in matches),
        psnr=_decibels(np.max(errors, axis=0), 255) if errors else None,
    )


def has_rgb(cloud: Cloud) -> bool:
    """Whether the cloud's "colors" are three real channels."""
    colors = cloud.attributes.get("colors")
    return colors is not None and colors.shape[1:] == (3,) and colors.dtype.kind in "iuf"


def with_settled_ranges(first: Cloud, second: Cloud, color_range: int | None = None) -> list[Cloud]:
    """The same arrays, with the colour range that each is to be measured by."""
    ranges = (color_range, color_range) if color_range else _color_ranges(first, second)
    return [
        Cloud(cloud.positions, cloud.attributes, {}, top) for cloud, top in zip((first, second), ranges, strict=True)
    ]


def sites_of(cloud: Cloud) -> Sites:
    """The same positions in any order come out in one order."""
    order, is_first = _canonical_order(cloud.positions)
    starts = np.flatnonzero(is_first)
    positions = cloud.positions.take(order if len(starts) == len(order) else order[starts], axis=0)
    if not has_rgb(cloud):
        return Sites(positions, None, False)
    colors, top = cloud.attributes["colors"].take(order, axis=0), cloud.full_color()
    if colors.dtype == np.uint8 and top == 255 and len(starts) == len(order):
        return Sites(positions, colors, True)
    rgb, eight_bit = np.multiply(colors, 255 / top, dtype=np.float64), colors.dtype.kind != "f" and top <= 255
    with np.errstate(invalid="ignore"):
        if not eight_bit and (np.abs(rgb - np.rint(rgb)) < 1e-4).all():  # k / 255 as a float32 still counts
            rgb, eight_bit = np.rint(rgb), True
        if len(starts) < len(order):
            mean = np.add.reduceat(rgb, starts) / np.diff(starts, append=len(order))[:, None]
            rgb = np.floor(mean) if eight_bit else mean
    return Sites(positions, rgb, eight_bit)


def match(source: Sites, target: Sites, threads: int | None = None) -> Match:
    """The distance and the colour difference from each site of `source` to the nearest of `target`."""
    if np.array_equal(source.positions, target.positions):
        distance, rgb = np.zeros(len(source.positions)), target.rgb
    elif not len(source.positions) or not len(target.positions):
        raise PcacError("one of the clouds has no finite points to compare")
    else:
        distance, rgb = _nearest(source.positions, target, threads)
    if source.rgb is None or rgb is None:
        return Match(distance, None)
    return Match(distance, np.subtract(source.rgb, rgb, dtype=np.result_type(source.rgb, rgb, np.int16)))


def _nearest(positions: np.ndarray, target: Sites, threads: int | None) -> tuple[np.ndarray, np.ndarray | None]:
    """For each position, the distance to the target's nearest sites and their mean colour."""
    tree = lazy.load("scipy.spatial").KDTree(target.positions, leafsize=32, balanced_tree=False, compact_nodes=False)
    colors = np.zeros(target.positions.shape) if target.rgb is None else target.rgb.astype(np.float64, copy=False)
    distance, rgb = np.empty(len(positions)), np.empty((len(positions), 3))
    for start in range(0, len(positions), _BATCH_POINTS):
        rows = np.arange(start, min(start + _BATCH_POINTS, len(positions)))
        for count in _NEIGHBOR_COUNTS:
            found, neighbors = tree.query(positions[rows], count, workers=threads or -1)
            tied = found <= found[:, :1] * (1 + 1e-9)
            total = np.einsum("nk,nkc->nc", tied, colors.take(neighbors, axis=0, mode="clip"))
            distance[rows], rgb[rows] = found[:, 0], total / tied.sum(axis=1, keepdims=True)
            rows = rows[tied[:, -1]]
    return distance, None if target.rgb is None else np.floor(rgb + 0.5) if target.eight_bit else rgb


def _canonical_order(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The finite rows in an order that depends only on their positions, and which are the first on their position.

    One sort by key is several times faster than a sort by three columns, which is left for the keys that collide.
    """
    if not np.isfinite(positions).all():
        finite = np.flatnonzero(np.isfinite(positions).all(axis=1))
        order, is_first = _canonical_order(positions[finite])
        return finite[order], is_first
    row_bits = len(positions).bit_length()
    keys = _sort_keys(positions, row_bits)
    keys.sort()
    order = keys & (1 << row_bits) - 1
    keys >>= row_bits
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    colliding = np.union1d(repeats, repeats + 1)
    rows = order[colliding]
    order[colliding] = rows[np.lexsort((*positions[rows].T, keys[colliding]))]
    is_first = np.ones(len(order), bool)
    is_first[repeats + 1] = (positions[order[repeats]] != positions[order[repeats + 1]]).any(axis=1)
    return order, is_first


def _sort_keys(positions: np.ndarray, row_bits: int) -> np.ndarray:
    """A cell of a coarse grid, which keeps near points near in memory, above a hash of the position and the row."""
    keys = np.arange(len(positions), dtype=np.int64)
    limits = [(_trimmed(column, 0.01) / 2, _trimmed(column, 0.99) / 2) for column in positions.T if len(column)]
    for start in range(0, len(positions), _BATCH_POINTS):
        batch = positions[start : start + _BATCH_POINTS]
        cell, digest = np.zeros((2, len(batch)), np.uint64)
        for column, (low, high) in zip(batch.T, limits, strict=True):
            half = column.astype(np.float64) / 2 + 0.0  # no extent overflows, and -0.0 becomes 0.0
            cell = cell << 8 | ((half.clip(low, high) - low) / ((high - low) or 1) * 255).astype(np.uint64)
            digest = (digest ^ digest >> 29 ^ half.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys[start : start + _BATCH_POINTS] |= ((cell << 39 | digest >> 25) >> row_bits << row_bits).view(np.int64)
    return keys


def _trimmed(values: np.ndarray, share: float) -> float:
    """A quantile, so that stray points do not crowd all others into one cell."""
    place = int(share * len(values))
    return float(np.partition(values, place)[place])


def _color_ranges(first: Cloud, second: Cloud) -> tuple[int, int]:
    """Each cloud's own range, unless their values are plainly on one scale: then the range stated, or the first's."""
    ranges = first.full_color(), second.full_color()
    if ranges[0] == ranges[1] or not (has_rgb(first) and has_rgb(second)):
        return ranges
    colors = first.attributes["colors"], second.attributes["colors"]
    dimmer, brighter = sorted(float(np.max(rgb, initial=0, where=np.isfinite(rgb))) for rgb in colors)
    shared = first.color_range or second.color_range or ranges[0]
    return (shared, shared) if brighter <= 4 * dimmer else ranges


def _differing(first: Cloud, second: Cloud) -> tuple[str, ...]:
    def same(a: np.ndarray | None, b: np.ndarray | None) -> bool:
        if a is None or b is None or (a.dtype, a.shape) != (b.dtype, b.shape):
            return False
        batches = (slice(start, start + _BATCH_POINTS) for start in range(0, len(a), _BATCH_POINTS))
        return all(a[rows].tobytes() == b[rows].tobytes() for rows in batches)

    ours, theirs = first.attributes, second.attributes
    names = [name for name in ours | theirs if not same(ours.get(name), theirs.get(name))]
    return tuple(names if same(first.positions, second.positions) else ["positions", *names])


def _yuv_mse(rgb_error: np.ndarray) -> np.ndarray:
    moments, count = np.zeros((3, 3)), 0
    for start in range(0, len(rgb_error), _BATCH_POINTS):
        batch = rgb_error[start : start + _BATCH_POINTS].astype(np.float64)
        if not np.isfinite(batch).all():
            batch = batch[np.isfinite(batch).all(axis=1)]
        moments, count = moments + batch.T @ batch, count + len(batch)
    return np.einsum("ci,ij,cj->c", RGB_TO_YUV, moments / max(count, 1), RGB_TO_YUV)


def _decibels(mse: np.ndarray, peak: float) -> Psnr:
    with np.errstate(divide="ignore"):
        return Psnr(*(10 * np.log10(peak**2 / np.abs(mse))).tolist())
