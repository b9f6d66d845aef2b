"""Settling q and r, once for a file.

For `psnr=` and `bpp=`, q is found on a sample first and then on the real chunks. The last trial is the file's colour
streams, so nothing is coded again.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.analysis.metrics import RGB_TO_YUV
from pcac_plugin.coders.lossy_color.coder import ColorEncoder, group_points, placed_points
from pcac_plugin.coders.lossy_color.settings import RADIUS_RANGE, STEP_RANGE, check_colors, first_settings, short_value
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.container.header import Field, Header, LossyColor, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.options import Options
from pcac_plugin.runtime.lazy import importing

Part = tuple[np.ndarray, np.ndarray]  # positions and colours
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_TOLERANCE_AND_SLOPE = {"psnr": (0.095, -6.0), "bpp": (0.018, -1.2)}
_MAX_TRIALS = 32
_NUDGES = [1.005 ** ((step + 1) // 2 * (-1) ** step) for step in range(2 * _MAX_TRIALS)]
_LONGEST_STRIDE = math.log(8)
_PATCH_POINTS = 1024
_MAX_PATCHES = 16
_SAMPLE_SHARE = 1 / 16


class Target(NamedTuple):
    """What `psnr=` or `bpp=` asks for. A miss is in dB or in log(bits), and so falls as q grows."""

    name: str
    value: float
    tolerance: float
    usual_slope: float  # of the miss against log q

    def miss(self, psnr: float, bpp: float) -> float:
        return min(psnr - self.value, 30.0) if self.name == "psnr" else math.log(max(bpp / self.value, 1e-3))

    def is_safe(self, miss: float) -> bool:
        """Whether the miss errs towards better colours or a smaller file than were asked for."""
        return (miss > 0) == (self.name == "psnr")


class Trial(NamedTuple):
    """The outcome of one q."""

    q: float
    psnr: float
    bpp: float
    miss: float
    streams: list[list[Stream]]  # of each part


def settle_lossy(cloud: Cloud, options: Options, color_range: int, model: bytes) -> LossyColor | None:
    """How to quantise "colors", or None if they stay exact. With a target, q is where `meet_target` starts."""
    if not options.lossy_color or "colors" not in cloud.attributes:
        return None
    check_colors(cloud.attributes["colors"].dtype, cloud.attributes["colors"].shape[1:])
    lossy = first_settings(options)
    if options.r is not None or not len(cloud):
        return lossy
    if options.profile == "paper":
        return _settle_paper(cloud, lossy, options, color_range)
    with importing:
        from pcac_plugin.coders.multiscale import first_radius

    points, _ = placed_points(cloud.positions)
    return lossy._replace(r=short_value(first_radius(points), RADIUS_RANGE)) if len(points) else lossy


def meet_target(parts: Sequence[Part], header: Header, options: Options, run: Map) -> tuple[Header, list[list[Stream]]]:
    """The header with the q that meets `psnr=` or `bpp=`, and the colour streams of each chunk at that q.

    `parts` are the chunks in decoded order, and `run` maps a function over them. Where no q comes within the
    tolerance, the result is the nearest with a higher PSNR or fewer bits than asked; ValueError if there is none.
    """
    target = _target(options)
    assert target is not None and header.lossy is not None
    if not parts:
        return header, []
    q, slope = _estimate(parts, header, target, run)
    trials, _ = _solve(_prepare(parts, header, target, run), target, q, slope)
    usable = [trial for trial in trials if abs(trial.miss) <= target.tolerance or target.is_safe(trial.miss)]
    best = min(usable or trials, key=lambda trial: (abs(trial.miss), trial.bpp))
    if not usable:
        raise ValueError(
            f"{target.name}={target.value:g} is out of reach for these colours: "
            f"the nearest is {best.psnr:.2f} dB in {best.bpp:.4g} bits a point, at q={best.q:g}"
        )
    return dataclasses.replace(header, lossy=header.lossy._replace(q=best.q), target=options.target), best.streams


def _target(options: Options) -> Target | None:
    return Target(*options.target, *_TOLERANCE_AND_SLOPE[options.target[0]]) if options.target else None


def _settle_paper(cloud: Cloud, lossy: LossyColor, options: Options, color_range: int) -> LossyColor:
    """The best r depends on q, so a target's q is estimated first, at a middling r."""
    with importing:
        from pcac_plugin.coders.paper.search import MIDDLING, RadiusCost

    colors = cloud.attributes["colors"]
    cost = RadiusCost(cloud.positions, colors, color_range)
    if target := _target(options):
        fields = (
            Field("positions", cloud.positions.dtype.str, (3,)),
            Field("colors", colors.dtype.str, colors.shape[1:]),
        )
        header = Header(fields, color_range, b"", True, lossy._replace(r=cost.radius(MIDDLING)))
        lossy = lossy._replace(q=_estimate([(cloud.positions, colors)], header, target, map)[0])
    return lossy._replace(r=cost.search(lossy, options.threads).r)


def _estimate(parts: Sequence[Part], header: Header, target: Target, run: Map) -> tuple[float, float]:
    """The q that meets the target on a sample, and the slope of the miss there."""
    assert header.lossy is not None
    rough = target._replace(tolerance=2 * target.tolerance)
    measure = _prepare(list(run(_sample, parts)), header, rough, run)
    trials, slope = _solve(measure, rough, header.lossy.q, target.usual_slope, max_trials=5)
    return _next_q(trials, slope), slope


def _sample(part: Part) -> Part:
    positions, colors = part
    chosen = []
    for group in group_points(positions):
        wanted = len(group.points) * _SAMPLE_SHARE
        patches = min(math.ceil(wanted / _PATCH_POINTS), _MAX_PATCHES)
        chosen.append(np.arange(len(positions))[group.rows][sample_patches(group.points, patches, _PATCH_POINTS)])
    rows = np.concatenate(chosen)
    return positions[rows], colors[rows]


def _prepare(parts: Sequence[Part], header: Header, target: Target, run: Map) -> Callable[[float], Trial]:
    """A function that codes the parts at any q."""
    encoders = list(run(lambda part: ColorEncoder(part[0], part[1], header), parts))
    count, lossy = sum(len(colors) for _, colors in parts), header.lossy
    assert lossy is not None

    def code(encoder: ColorEncoder, q: float) -> tuple[list[Stream], np.ndarray]:
        streams, output = encoder.encode(lossy._replace(q=q))
        return streams, _luma_error(encoder.colors[:, :3], encoder.restore(output))

    def measure(q: float) -> Trial:
        streams, errors = zip(*run(lambda encoder: code(encoder, q), encoders), strict=True)
        squares, rows = np.sum(errors, axis=0)
        psnr = 10 * math.log10(header.color_range**2 * rows / squares) if squares else math.inf
        bpp = 8 * sum(len(stream.data) for part in streams for stream in part) / count
        return Trial(q, psnr, bpp, target.miss(psnr, bpp), list(streams))

    return measure


def _luma_error(colors: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """The sum of the squared errors, and the number of rows that have one: those whose colours are finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.subtract(colors, decoded, dtype=np.float64) @ RGB_TO_YUV[0]
    errors = errors[np.isfinite(errors)]
    return np.array([np.square(errors).sum(), len(errors)])


def _solve(
    measure: Callable[[float], Trial], target: Target, q: float, slope: float, max_trials: int = _MAX_TRIALS
) -> tuple[list[Trial], float]:
    """Secant steps in log q, until a trial is within the tolerance or there is no new q to try."""
    trials = [measure(q)]
    while abs(trials[-1].miss) > target.tolerance and len(trials) < max_trials:
        q = _next_q(trials, slope)
        if any(trial.q == q for trial in trials):
            break
        trials.append(measure(q))
        before, last = trials[-2:]
        secant = (last.miss - before.miss) / math.log(last.q / before.q)
        slope = min(max(secant, 8 * target.usual_slope), target.usual_slope / 8)
    return trials, slope


def _next_q(trials: list[Trial], slope: float) -> float:
    """A step from the last trial, or else a new q near the middle of what the trials leave open.

    On a small cloud the miss is ragged, so a q just outside that gap may still hit.
    """
    last = trials[-1]
    stride = min(max(-last.miss / slope, -_LONGEST_STRIDE), _LONGEST_STRIDE)
    q = short_value(last.q * math.exp(stride), STEP_RANGE)
    too_fine = max((trial.q for trial in trials if trial.miss > 0), default=None)
    too_coarse = min((trial.q for trial in trials if trial.miss < 0), default=None)
    if not (too_fine and too_coarse and last.miss) or too_fine < q < too_coarse:
        return q
    nearby = (short_value(math.sqrt(too_fine * too_coarse) * nudge, STEP_RANGE) for nudge in _NUDGES)
    return next((each for each in nearby if all(each != trial.q for trial in trials)), q)
