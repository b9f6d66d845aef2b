"""Settling the options for `size_bytes=`. Each trial is an ordinary write, and the best one is the file.

All that may be lost hangs on one number, the coarseness, so the search has one dimension (docs/lossy-geometry.md).
"""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from pcac_plugin.coders.lossy_color.settings import STEP_RANGE, short_value
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.coders.upsampling.lattice import find_voxels
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import Cloud, rows, without
from pcac_plugin.model.options import SPLAT_Q_RANGE, Options
from pcac_plugin.model.splats import can_be_drawn
from pcac_plugin.numerics.voxels import typical_spacing
from pcac_plugin.pipeline.resampling import longest_side, resample
from pcac_plugin.pipeline.resampling.transfer import Palette
from pcac_plugin.pipeline.search import Goal, SecantSearch

Write = Callable[..., None]  # `write_cloud`

_LEAST_SHARE = 0.95  # of the size asked for
# The balance: q = _Q_AT_SPACING * coarseness^_Q_POWER, near the best luma PSNR for each size on voxel frames.
_Q_AT_SPACING, _Q_POWER = 0.5, 3.0
_FIRST_COARSENESS = 3.0
_FIRST_SPLAT_Q, _SPLAT_Q_POWER = 4.0, 5.0  # with this power, the size of splats has the usual slope
# Rich colours are worth a finer step than plain ones at the same q. So a voxel surface's step leans halfway towards
# that which leaves so many bits of the file for each cell.
_CELL_BITS, _MOST_LEAN = 3.5, 1.22
_HELD_RANGE, _WIDE_HELD_RANGE = 1.2, 1.4  # how far a held step may be from that of the balance
_USUAL_SLOPE = -2.0  # of log size against log coarseness
_HELD_SLOPE = -2.8  # the same for the colours of a voxel frame
_COARSENESS_RANGE = 1e-12, 1e9
_MOST_SAMPLE_TRIALS, _MOST_HELD_TRIALS, _MOST_TRIALS = 3, 5, 20
_PATCHES, _SAMPLE_SHARE, _FEWEST_IN_PATCH = 8, 1 / 16, 512
_FIXED_BYTES = 150  # of any file: its header, its index and the starts of its streams
_PATCH_BYTES = 25  # what it costs to find a patch and to start its colours
_SAMPLE_EXCESS = 3  # a whole cloud is seldom this many times cheaper a point than its sample


def encode_within_size(cloud: Cloud, options: Options, write: Write, executor: Executor | None) -> bytes:
    """The file that loses least in at most `size_bytes`. ValueError if no file is so small."""
    assert options.size_bytes is not None
    trials = Trials(cloud, options.size_bytes, write, executor)
    are_splats = can_be_drawn(cloud) and options.resample is None and options.precision is None
    balance = (SplatBalance if are_splats else Balance)(trials.sample, trials.placed, options)
    if exact := _exact_if_it_fits(trials, balance):
        return exact
    if are_splats:
        trials.has_sample = balance.finds_step = False  # a splat's steps depend on the whole scene
    if balance.finds_step and _fixed_attribute_bytes(trials, balance) > options.size_bytes / 2:
        balance.forgo_upsampling()  # which keeps the number of points, and so the cost of those attributes
    _search(trials, balance)
    if not trials.best and balance.finds_step and balance.given.upsample:
        balance.forgo_upsampling()
        _search(trials, balance)
    if not trials.best:
        least = min(trials.sizes.values())
        raise ValueError(f"size_bytes={options.size_bytes} is out of reach: the smallest file is {least:,} bytes")
    return trials.best


class Balance:
    """The options for each coarseness, which is the resampling step over the spacing of the points."""

    def __init__(self, sample: Cloud, placed: np.ndarray, options: Options) -> None:
        self.finds_step = options.resample is None and options.precision is None
        self.finds_q = options.color_step is None and Palette.of(sample) is not None
        self._color_settings = {"profile": options.profile, "r": options.r}
        exact_colors: dict[str, Any] = {} if options.lossy_color else {"profile": Options.profile, "r": None}
        self.given = replace(options, size_bytes=None, **exact_colors)
        self._spacing = typical_spacing(placed) if len(placed) else 1.0
        self._steps = 0.0, (longest_side(sample.positions) / 2 if len(sample) else 0) or self._spacing
        self._sample = sample
        self._affordable = math.sqrt(_CELL_BITS * len(placed) / (8 * (options.size_bytes or 1)))  # a coarseness
        self.held_step: float | None = None  # in place of the one that the coarseness gives

    def hold_step(self, coarseness: float) -> bool:
        """For a voxel surface whose q is free too, keep to one whole step while it is near: those upsample best."""
        lean = min(max(math.sqrt(self._affordable / coarseness), 1 / _MOST_LEAN), _MOST_LEAN)
        step = coarseness * lean * self._spacing
        if self.held_step and abs(math.log(step / self.held_step)) < math.log(self._held_range()):
            return True
        self.held_step = None
        may_hold = self.finds_step and self.finds_q and self.given.upsample
        found = find_voxels(self._sample.positions) if may_hold else None
        if found and self._spacing < 2 * found[0].size and step < self._steps[1] / 2:
            voxels = step / found[0].size
            self.held_step = found[0].size * (round(voxels) if voxels > 2 else max(round(2 * voxels) / 2, 1))
        return self.held_step is not None

    def _held_range(self) -> float:
        """Steps 2 and 3 are far apart, and their ranges must overlap, or the search would swing between them."""
        assert self.held_step is not None
        return _WIDE_HELD_RANGE if 1.75 < self.held_step / self._spacing < 2.5 else _HELD_RANGE

    def forgo_upsampling(self) -> None:
        self.given = replace(self.given, upsample=False)

    def options(self, coarseness: float) -> Options:
        found: dict[str, Any] = {}
        if self.finds_step:
            found["resample"] = self.held_step or short_value(coarseness * self._spacing, self._steps)
        if self.finds_q:
            q = short_value(_Q_AT_SPACING * coarseness**_Q_POWER, STEP_RANGE)
            found |= self._color_settings | {"q": self.given.steps | {"colors": q}}
        return replace(self.given, **found)


class SplatBalance(Balance):
    """For Gaussian splats, the coarseness sets `splat_q` alone."""

    def options(self, coarseness: float) -> Options:
        q = _FIRST_SPLAT_Q * (coarseness / _FIRST_COARSENESS) ** _SPLAT_Q_POWER
        return replace(self.given, splat_q=short_value(q, SPLAT_Q_RANGE))


class Trials:
    """Writes a cloud, or a sample of it, with any options. It keeps the largest whole file that fits."""

    def __init__(self, cloud: Cloud, size_bytes: int, write: Write, executor: Executor | None) -> None:
        self.cloud, self.size_bytes, self._write, self._executor = cloud, size_bytes, write, executor
        self._resampled: dict[tuple[float, bool], list[Cloud]] = {}  # the whole cloud at the latest step
        self.sizes: dict[str, int] = {}  # of the whole file, by its options
        self.best = b""
        finite = np.flatnonzero(np.isfinite(cloud.positions).all(axis=1))
        self.placed = as_float64(cloud.positions).take(finite, axis=0)
        patch_points = max(int(len(finite) * _SAMPLE_SHARE / _PATCHES), _FEWEST_IN_PATCH)
        with np.errstate(over="ignore"):
            self.sample = rows(cloud, finite[sample_patches(self.placed, _PATCHES, patch_points)])
        self.sample.color_range = cloud.full_color()
        self.has_sample = 0 < 4 * len(self.sample) < len(finite)  # or else it would save no time

    def encode(self, cloud: Cloud, options: Options) -> bytes:
        file, resampled = io.BytesIO(), None
        if cloud is self.cloud and options.resample is not None:
            key = options.resample, options.upsample
            resampled = self._resampled.pop(key, None) or resample(cloud, options, self._executor)
            self._resampled = {key: resampled}
        self._write(file, cloud, options, resampled=resampled)
        return file.getvalue()

    def size(self, options: Options) -> int:
        if repr(options) not in self.sizes:
            data = self.encode(self.cloud, options)
            self.sizes[repr(options)] = len(data)
            self.best = data if len(self.best) < len(data) <= self.size_bytes else self.best
        return self.sizes[repr(options)]

    def estimate(self, options: Options, sample: Cloud | None = None) -> float:
        """The size of the whole file, from that of the sample."""
        sample = self.sample if sample is None else sample
        coded_bytes = max(len(self.encode(sample, options)) - _FIXED_BYTES - _PATCH_BYTES * _PATCHES, 0)
        return _FIXED_BYTES + coded_bytes * len(self.placed) / max(len(sample), 1)


def _exact_if_it_fits(trials: Trials, balance: Balance) -> bytes:
    """The file with no loss beyond those given, if need be in another order. Empty if that is too large."""
    given = balance.given
    free = replace(given, keep_order=False) if balance.finds_step and "grid" not in trials.cloud.metadata else given
    rough = replace(free, effort=given.effort_settings.estimator)
    if trials.has_sample and trials.estimate(rough) > _SAMPLE_EXCESS * trials.size_bytes:
        return b""
    if trials.size(free) <= trials.size_bytes and free != given:
        in_order = trials.encode(trials.cloud, given)
        return in_order if len(in_order) <= trials.size_bytes else trials.best
    return trials.best


def _fixed_attribute_bytes(trials: Trials, balance: Balance) -> float:
    """Roughly what the attributes cost whose loss is not being found."""
    fixed = without(trials.sample, ["colors"] if balance.finds_q else [])
    if not fixed.attributes:
        return 0
    rough = replace(balance.given, keep_order=False, effort=balance.given.effort_settings.estimator)
    return trials.estimate(rough, fixed) - trials.estimate(rough, Cloud(fixed.positions))


def _search(trials: Trials, balance: Balance) -> None:
    """On the sample first, and then on the whole cloud. The aim is the middle of the sizes that will do.

    Upsampling is much of an encode's time. So its step is held while q alone can meet the size, near the balance.
    """
    tolerance = -math.log(_LEAST_SHARE) / 2
    aim = math.log(max(trials.size_bytes, 1)) - tolerance
    goal, coarseness = Goal(tolerance, _USUAL_SLOPE, _COARSENESS_RANGE), _FIRST_COARSENESS

    def miss_at(at: float) -> float:
        return math.log(trials.size(balance.options(at))) - aim

    def held_miss_at(at: float) -> float:
        balance.hold_step(at)
        return miss_at(at)

    if not trials.has_sample:
        SecantSearch(goal).run(miss_at, coarseness, _MOST_TRIALS)
        return
    rough = SecantSearch(goal._replace(tolerance=8 * tolerance))
    rough.run(lambda at: math.log(trials.estimate(balance.options(at))) - aim, coarseness, _MOST_SAMPLE_TRIALS)
    coarseness = rough.next_value()
    if balance.hold_step(coarseness):
        coarseness = SecantSearch(goal, _HELD_SLOPE).run(held_miss_at, coarseness, _MOST_HELD_TRIALS).next_value()
        balance.held_step = None
    if len(trials.best) < _LEAST_SHARE * trials.size_bytes:
        SecantSearch(goal, rough.slope).run(miss_at, coarseness, _MOST_TRIALS)
