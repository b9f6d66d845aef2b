"""Rate-distortion scores and the Markdown tables that report them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from pcac_plugin.analysis.metrics import Psnr

LEAST_OVERLAP = 0.7  # of the anchor's PSNR range; a mean over less would say little about the whole curve


class RatePoint(NamedTuple):
    """One setting of a colour coder on one cloud."""

    bpp: float  # colour bits per point
    psnr: Psnr


def bd_rate(anchor: Iterable[tuple[float, float]], tested: Iterable[tuple[float, float]]) -> float:
    """Bjøntegaard delta: how many per cent more bits `tested` spends than `anchor` at equal quality.

    Curves are (bits per point, dB) pairs. Log rate is interpolated by PCHIP and averaged where both are defined.
    """
    old, new = log_rate(anchor), log_rate(tested)
    start, stop = max(old.x[0], new.x[0]), min(old.x[-1], new.x[-1])
    overlap = (stop - start) / (old.x[-1] - old.x[0])
    if overlap < LEAST_OVERLAP:
        raise ValueError(
            f"the curves share {max(overlap, 0):.0%} of the anchor's PSNR range; {LEAST_OVERLAP:.0%} needed"
        )
    return 100 * float(np.expm1((new.integrate(start, stop) - old.integrate(start, stop)) / (stop - start)))


def bd_rates(anchor: Sequence[RatePoint], tested: Sequence[RatePoint]) -> tuple[float, float]:
    """The BD-rate of luma, and that of Y, U and V weighted 6:1:1."""
    luma = ([(point.bpp, point.psnr.y) for point in curve] for curve in (anchor, tested))
    weighted = ([(point.bpp, point.psnr.yuv) for point in curve] for curve in (anchor, tested))
    return bd_rate(*luma), bd_rate(*weighted)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print a Markdown table whose first `text_columns` are flush left and the rest flush right."""
    rule = ["---" if column < text_columns else "--:" for column in range(len(heading))]
    for row in (heading, rule, *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def log_rate(curve: Iterable[tuple[float, float]]) -> PchipInterpolator:
    """The logarithm of the rate as a function of PSNR."""
    decibels, rates = zip(*sorted((quality, rate) for rate, quality in curve), strict=True)
    return PchipInterpolator(decibels, np.log(rates))
