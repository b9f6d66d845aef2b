"""Settling q and r, once for a file.

For `psnr=` and `bpp=`, q is found on a sample first and then on the real chunks. The chunks remember
their trials, so writing them codes nothing again.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder, encode_lossy_colors
from pcac_plugin.coders.interface import CodedField
from pcac_plugin.coders.lossy_color.inputs import group_points, placed_points
from pcac_plugin.coders.lossy_color.settings import RADIUS_RANGE, STEP_RANGE, check_colors, first_settings, short_value
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.container.header import Field, Header, LossyColor
from pcac_plugin.model.cloud import Cloud, rows
from pcac_plugin.model.colors import RGB_TO_YUV
from pcac_plugin.model.options import Options
from pcac_plugin.pipeline.search import Goal, SecantSearch
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.tasks import map_in_order

_GOALS = {"psnr": Goal(0.095, -6.0, STEP_RANGE), "bpp": Goal(0.018, -1.2, STEP_RANGE)}
_PATCH_POINTS = 1024
_MAX_PATCHES = 16
_SAMPLE_SHARE = 1 / 16


class Target(NamedTuple):
    """What `psnr=` or `bpp=` asks for. A miss is in dB or in log(bits), and so falls as q grows."""

    name: str
    value: float
    goal: Goal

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


def settle_lossy(cloud: Cloud, options: Options, color_range: int) -> LossyColor:
    """How to quantise a cloud's colours. With a target, q is where `meet_target` starts."""
    check_colors(cloud.attributes["colors"].dtype, cloud.attributes["colors"].shape[1:])
    lossy = first_settings(options)
    if options.r is not None or lossy.profile == "rounded":
        return lossy
    if options.profile == "paper":
        return _settle_paper(cloud, lossy, options, color_range)
    points, _ = placed_points(cloud.positions)
    multiscale = lazy.load("pcac_plugin.coders.multiscale")
    return lossy._replace(r=short_value(multiscale.first_radius(points), RADIUS_RANGE)) if len(points) else lossy


def meet_target(chunks: Sequence[ChunkEncoder], header: Header, options: Options) -> Header:
    """The header with the q at which these chunks meet `psnr=` or `bpp=`.

    Where no q comes within the tolerance, the result is the nearest with a higher PSNR or fewer bits than asked;
    ValueError if there is none.
    """
    target = _target(options)
    assert target is not None and header.lossy is not None
    clouds = map_in_order(lambda chunk: chunk.exact_fields()[1], chunks, options.threads)
    q, slope = _estimate(clouds, header, target, options)
    measure = _measurer(clouds, lambda at, lossy: chunks[at].encode_colors(lossy), header, target, options.threads)
    trials: list[Trial] = []

    def miss_at(q: float) -> float:
        trials.append(measure(q))
        return trials[-1].miss

    SecantSearch(target.goal, slope).run(miss_at, q)
    usable = [trial for trial in trials if abs(trial.miss) <= target.goal.tolerance or target.is_safe(trial.miss)]
    best = min(usable or trials, key=lambda trial: (abs(trial.miss), trial.bpp))
    if not usable:
        raise ValueError(
            f"{target.name}={target.value:g} is out of reach for these colours: "
            f"the nearest is {best.psnr:.2f} dB in {best.bpp:.4g} bits a point, at q={best.q:g}"
        )
    return dataclasses.replace(header, lossy=header.lossy._replace(q=best.q), target=options.target)


def _target(options: Options) -> Target | None:
    return Target(*options.target, _GOALS[options.target[0]]) if options.target else None


def _settle_paper(cloud: Cloud, lossy: LossyColor, options: Options, color_range: int) -> LossyColor:
    """The best r depends on q, so a target's q is estimated first, at a middling r."""
    search = lazy.load("pcac_plugin.coders.paper.search")
    colors = cloud.attributes["colors"]
    cost = search.RadiusCost(cloud.positions, colors, color_range)
    if target := _target(options):
        fields = (
            Field("positions", cloud.positions.dtype.str, (3,)),
            Field("colors", colors.dtype.str, colors.shape[1:]),
        )
        header = Header(fields, color_range, b"", True, lossy._replace(r=cost.radius(search.MIDDLING)))
        lossy = lossy._replace(q=_estimate([cloud], header, target, options)[0])
    return lossy._replace(r=cost.search(lossy, options.threads)[0])


def _estimate(clouds: Sequence[Cloud], header: Header, target: Target, options: Options) -> tuple[float, float]:
    """The q that meets the target on a sample, and the slope of the miss there."""
    assert header.lossy is not None
    samples = map_in_order(_sample, clouds, options.threads)

    def encode(at: int, lossy: LossyColor) -> CodedField:
        return encode_lossy_colors(samples[at], header, options, lossy)

    measure = _measurer(samples, encode, header, target, options.threads)
    rough = target.goal._replace(tolerance=2 * target.goal.tolerance)
    search = SecantSearch(rough).run(lambda q: measure(q).miss, header.lossy.q, most_trials=5)
    return search.next_value(), search.overall_slope()


def _sample(cloud: Cloud) -> Cloud:
    chosen = []
    for group in group_points(cloud.positions):
        wanted = len(group.points) * _SAMPLE_SHARE
        patches = min(math.ceil(wanted / _PATCH_POINTS), _MAX_PATCHES)
        chosen.append(np.arange(len(cloud))[group.rows][sample_patches(group.points, patches, _PATCH_POINTS)])
    return rows(cloud, np.concatenate(chosen))


def _measurer(
    clouds: Sequence[Cloud],
    encode: Callable[[int, LossyColor], CodedField],
    header: Header,
    target: Target,
    threads: int | None,
) -> Callable[[float], Trial]:
    """A function that tries a q on all the clouds. `encode` codes the colours of the one at an index."""
    lossy = header.lossy
    assert lossy is not None

    def cost(at: int, q: float) -> list[float]:
        streams, _, decoded, _ = encode(at, lossy._replace(q=q))
        assert decoded is not None
        size_bytes = sum(len(stream.data) for stream in streams)
        return [size_bytes, *_luma_error(clouds[at].attributes["colors"][:, :3], decoded())]

    def measure(q: float) -> Trial:
        size_bytes, squares, finite = np.sum(map_in_order(lambda at: cost(at, q), range(len(clouds)), threads), axis=0)
        psnr = 10 * math.log10(header.color_range**2 * finite / squares) if squares else math.inf
        bpp = 8 * size_bytes / sum(map(len, clouds))
        return Trial(q, psnr, bpp, target.miss(psnr, bpp))

    return measure


def _luma_error(colors: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """The sum of the squared errors, and the number of rows that have one: those whose colours are finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.subtract(colors, decoded, dtype=np.float64) @ RGB_TO_YUV[0]
    errors = errors[np.isfinite(errors)]
    return np.array([np.square(errors).sum(), len(errors)])
