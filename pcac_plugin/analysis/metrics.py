"""How far one cloud is from another, as MPEG's pc_error measures it with its default settings."""

from __future__ import annotations

import functools
import math
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcac_plugin.analysis.matching import BATCH_POINTS, Direction, DistinctPoints, both_directions
from pcac_plugin.api.files import read
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import RGB_TO_YUV, to_levels, white_level
from pcac_plugin.model.errors import PcacError
from pcac_plugin.model.splats import can_be_drawn
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.tasks import run_in_order

if TYPE_CHECKING:
    from pcac_plugin.analysis.splat_views import SplatViews

_SUM_ERROR = 1e-14  # relative: what adding the same values in another order can change


class Psnr(NamedTuple):
    """Peak signal-to-noise ratios in dB, infinite where there is no error."""

    y: float
    u: float
    v: float

    @property
    def yuv(self) -> float:
        """The three, weighted 6:1:1."""
        return (6 * self.y + self.u + self.v) / 8


class Deviation(NamedTuple):
    """The error of one attribute, in its own units."""

    rms: float
    max: float
    changed: float  # the share of points with any error, which is what matters for labels


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Each error is the worse of the two directions."""

    points: tuple[int, int]
    differing: tuple[str, ...]  # "positions" and the attributes that are not the same bits in the same order
    position_rms: float  # distance to the other cloud's nearest point; its square is pc_error's p2point MSE
    position_max: float  # the Hausdorff distance
    psnr: Psnr | None  # None unless both clouds have RGB colours
    d1_psnr: float = math.inf  # point to point, in dB
    d2_psnr: float = math.inf  # point to plane
    peak: float | None = None  # of those two; None if the positions are the same
    attributes: dict[str, Deviation] = field(default_factory=dict)  # those that both have, but RGB colours
    render_psnr: float | None = None  # of pictures from six sides, in dB; None unless both are Gaussian splats

    @property
    def identical(self) -> bool:
        return not self.differing


class Rgb(NamedTuple):
    """The colours of a cloud's distinct points."""

    values: np.ndarray  # (N, 3) in 255ths of white
    eight_bit: bool  # pc_error keeps means of such colours whole


class Pairing:
    """Two clouds, with each point's nearest in the other and with their colours on one scale."""

    def __init__(self, first: Cloud, second: Cloud, color_range: int | None, threads: int | None = None) -> None:
        tasks = (functools.partial(DistinctPoints, cloud.positions) for cloud in (first, second))
        self.points = list(run_in_order(tasks, threads if len(first) > BATCH_POINTS else 1))
        if bool(self.points[0]) != bool(self.points[1]):
            raise PcacError("one of the clouds has no finite points to compare")
        self.directions = both_directions(self.points[0], self.points[1], threads)
        self.colors: list[Rgb] = []  # empty unless both have RGB
        if has_rgb(first) and has_rgb(second):
            whites = _white_levels(first, second, color_range)
            self.colors = list(map(_rgb_of, (first, second), self.points, whites))

    def color_errors(self, way: int) -> np.ndarray:
        """Each point's colour less the mean of its nearest points'. Way 0 is from the first cloud, and 1 back."""
        own, other = self.colors[way], self.colors[1 - way]
        nearest = self.directions[way].matches.means(other.values)
        if other.eight_bit and nearest.dtype.kind == "f":
            nearest = np.floor(nearest + 0.5)
        with np.errstate(invalid="ignore"):
            return np.subtract(own.values, nearest, dtype=np.result_type(own.values, nearest, np.int16))


def color_psnr(reference: np.ndarray, decoded: np.ndarray, color_range: float = 255) -> Psnr:
    """PSNR of two (N, 3) arrays of RGB colours whose rows correspond."""
    return _decibels(_yuv_mse(np.subtract(reference, decoded, dtype=np.float64)), color_range)


def compare(
    reference: Cloud | str | os.PathLike[str],
    other: Cloud | str | os.PathLike[str],
    *,
    color_range: int | None = None,
    peak: float | None = None,
    threads: int | None = None,
) -> Comparison:
    """The errors between two clouds or files, whose points may differ in order and number.

    Each point is matched with the nearest of the other cloud. Points on one position count once, with their mean
    values. Points whose position or colour is not finite take no part. `color_range` overrides both clouds' own.
    `peak` is that of the D1 and D2 PSNR: see `default_peak`. D2 uses the reference's normals, or else fits some.
    """
    if peak is not None and not 0 < peak < math.inf:
        raise ValueError(f"peak must be a finite number above 0, not {peak!r}")
    first, second = (cloud if isinstance(cloud, Cloud) else read(cloud) for cloud in (reference, other))
    counts, differing = (len(first), len(second)), _differing(first, second)
    shared, are_drawn = _shared_attributes(first, second), can_be_drawn(first) and can_be_drawn(second)
    if not differing:
        psnr = Psnr(math.inf, math.inf, math.inf) if has_rgb(first) else None
        same = dict.fromkeys(shared, Deviation(0.0, 0.0, 0.0))
        return Comparison(counts, (), 0.0, 0.0, psnr, attributes=same, render_psnr=math.inf if are_drawn else None)
    pairing = Pairing(first, second, color_range, threads)
    distances = [direction.matches.distances for direction in pairing.directions]
    rms = max(float(np.linalg.norm(each) / np.sqrt(max(len(each), 1))) for each in distances)
    greatest = max(float(each.max(initial=0)) for each in distances)
    color_mse = [_yuv_mse(pairing.color_errors(way)) for way in range(len(pairing.colors))]
    peak = (peak or default_peak(pairing.points[0].positions)) if greatest else None
    return Comparison(
        counts,
        differing,
        position_rms=rms,
        position_max=greatest,
        psnr=_decibels(np.max(color_mse, axis=0), 255) if color_mse else None,
        d1_psnr=_geometry_psnr(rms, peak) if peak else math.inf,
        d2_psnr=_geometry_psnr(_point_to_plane_rms(first, pairing, threads), peak) if peak else math.inf,
        peak=peak,
        attributes={name: _deviation(first.attributes[name], second.attributes[name], pairing) for name in shared},
        render_psnr=splat_views(first, threads).of(second).psnr if are_drawn else None,
    )


def splat_views(reference: Cloud, threads: int | None) -> SplatViews:
    """Its module loads numba, which other clouds do not need."""
    return lazy.load("pcac_plugin.analysis.splat_views").SplatViews(reference, threads)


def has_rgb(cloud: Cloud) -> bool:
    """Whether the cloud's "colors" are three real channels."""
    return _is_vector(cloud.attributes.get("colors"))


def default_peak(positions: np.ndarray) -> float:
    """For voxels, the last coordinate of the least grid of 2^n that holds them, such as 1023. Else the longest side."""
    side = float(np.ptp(positions.astype(np.float64), axis=0).max()) or 1.0
    return 2.0 ** int(side).bit_length() - 1 if side < 2**53 and not (positions % 1).any() else side


def _is_vector(values: np.ndarray | None) -> bool:
    return values is not None and values.shape[1:] == (3,) and values.dtype.kind in "iuf"


def _geometry_psnr(rms: float, peak: float) -> float:
    return 20 * (math.log10(math.sqrt(3) * peak) - math.log10(rms)) if rms else math.inf


def _point_to_plane_rms(reference: Cloud, pairing: Pairing, threads: int | None) -> float:
    """Each error is measured along the normal of the nearest point. The other cloud's normals are the reference's."""
    there, back = pairing.directions
    given = reference.attributes.get("normals")
    if given is not None and _is_vector(given) and np.isfinite(normals := there.source.means(given)).all():
        lent = _lend_normals(normals.astype(np.float64), there, back, has_signs=True)
    else:
        normals = there.source.fitted_normals(threads)
        lent = _lend_normals(normals, there, back, has_signs=False)

    def rms(direction: Direction, target_normals: np.ndarray) -> float:
        source, target, matches = direction
        gaps = np.subtract(source.positions[matches.sources], target.positions[matches.targets], dtype=np.float64)
        squares = np.einsum("nc,nc->n", gaps, target_normals[matches.targets]) ** 2
        return math.sqrt(squares @ matches.weights() / len(source))

    return max(rms(there, lent), rms(back, normals))


def _lend_normals(normals: np.ndarray, there: Direction, back: Direction, has_signs: bool) -> np.ndarray:
    """For each point of the other cloud, the mean normal of those that found it nearest, or else of its own nearest."""
    is_alone = np.bincount(there.matches.targets, minlength=len(there.target))[back.matches.sources] == 0
    takers = np.concatenate([there.matches.targets, back.matches.sources[is_alone]])
    lent = normals[np.concatenate([there.matches.sources, back.matches.targets[is_alone]])]
    if not has_signs:  # opposite ones must not cancel
        lent[np.einsum("nc,nc->n", lent, normals[back.matches.firsts()[takers]]) < 0] *= -1
    return np.stack([np.bincount(takers, column) for column in lent.T], axis=1) / np.bincount(takers)[:, None]


def _shared_attributes(first: Cloud, second: Cloud) -> list[str]:
    """Those that have one shape in both clouds, but for RGB colours."""
    ours, theirs = first.attributes, second.attributes
    names = [name for name in ours if name in theirs and ours[name].shape[1:] == theirs[name].shape[1:]]
    return [name for name in names if name != "colors" or not (has_rgb(first) and has_rgb(second))]


def _deviation(ours: np.ndarray, theirs: np.ndarray, pairing: Pairing) -> Deviation:
    """Where several points are equally near, each counts in part. Values that are not finite count only as changed."""
    width = math.prod(ours.shape[1:])
    values = [
        points.means(each.reshape(len(each), width))
        for points, each in zip(pairing.points, (ours, theirs), strict=True)
    ]
    results = []
    for way, (source, _, matches) in enumerate(pairing.directions):
        own, nearest = values[way][matches.sources], values[1 - way][matches.targets]
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.abs(np.subtract(own, nearest, dtype=np.result_type(own, nearest, np.float64)))
            same = np.isclose(own, nearest, _SUM_ERROR * source.has_repeats, 0, equal_nan=True)
            errors[same | ~np.isfinite(errors)] = 0
            shares = matches.weights() / max(len(source), 1)
            rms = math.sqrt(shares @ np.square(errors).sum(axis=1) / max(width, 1))
        results.append([rms, errors.max(initial=0), shares @ ~same.all(axis=1)])
    return Deviation(*np.max(results, axis=0).astype(float).tolist())


def _rgb_of(cloud: Cloud, points: DistinctPoints, white: int) -> Rgb:
    colors = cloud.attributes["colors"]
    levels, eight_bit = to_levels(colors, white, 255)
    means = points.means(levels if eight_bit else np.multiply(colors, 255 / white, dtype=np.float64))
    return Rgb(np.floor(means) if eight_bit and points.has_repeats else means, eight_bit)


def _white_levels(first: Cloud, second: Cloud, color_range: int | None) -> list[int]:
    """The value of white in each cloud: by its own range, unless their values agree better on one scale.

    That is so where a range is only guessed, and a dark original or its decoded copy has misled the guess.
    """
    colors = [cloud.attributes["colors"] for cloud in (first, second)]
    ranges = [color_range or cloud.full_color() for cloud in (first, second)]
    ours, theirs = map(_typical_brightness, colors)
    if ours and theirs and abs(math.log(ours / theirs)) < abs(math.log(ours / theirs * ranges[1] / ranges[0])):
        ranges = [first.color_range or second.color_range or ranges[0]] * 2
    whites = list(map(white_level, colors, ranges))
    if ranges[0] == ranges[1] and whites[0] != whites[1]:  # one is 8-bit colours times 256
        finer = int(np.argmax(whites))
        if not to_levels(colors[finer], whites[finer], 255)[1]:
            return [min(whites)] * 2
    return whites


def _typical_brightness(colors: np.ndarray) -> float:
    """The median of a sample's values that are above black, or 0."""
    sample = colors[:: len(colors) // BATCH_POINTS + 1]
    lit = sample[np.isfinite(sample) & (sample > 0)]
    return float(np.median(lit.astype(np.float64))) if len(lit) else 0.0


def _differing(first: Cloud, second: Cloud) -> tuple[str, ...]:
    def same(a: np.ndarray | None, b: np.ndarray | None) -> bool:
        if a is None or b is None or (a.dtype, a.shape) != (b.dtype, b.shape):
            return False
        batches = (slice(start, start + BATCH_POINTS) for start in range(0, len(a), BATCH_POINTS))
        return all(a[rows].tobytes() == b[rows].tobytes() for rows in batches)

    ours, theirs = first.attributes, second.attributes
    names = [name for name in ours | theirs if not same(ours.get(name), theirs.get(name))]
    return tuple(names if same(first.positions, second.positions) else ["positions", *names])


def _yuv_mse(rgb_error: np.ndarray) -> np.ndarray:
    moments, count = np.zeros((3, 3)), 0
    for start in range(0, len(rgb_error), BATCH_POINTS):
        batch = rgb_error[start : start + BATCH_POINTS].astype(np.float64)
        if not np.isfinite(batch).all():
            batch = batch[np.isfinite(batch).all(axis=1)]
        moments, count = moments + batch.T @ batch, count + len(batch)
    return np.einsum("ci,ij,cj->c", RGB_TO_YUV, moments / max(count, 1), RGB_TO_YUV)


def _decibels(mse: np.ndarray, peak: float) -> Psnr:
    with np.errstate(divide="ignore"):
        return Psnr(*(10 * np.log10(peak**2 / np.abs(mse))).tolist())
