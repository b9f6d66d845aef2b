"""Rate-distortion scores and the Markdown tables that report them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.analysis import bjontegaard
from pcac_plugin.analysis.metrics import Psnr

LEAST_OVERLAP = 0.7  # of the anchor's PSNR range; a mean over less would say little about the whole curve


class RatePoint(NamedTuple):
    """One setting of a colour coder on one cloud."""

    bpp: float  # colour bits per point
    psnr: Psnr


def bd_rate(anchor: Iterable[tuple[float, float]], tested: Iterable[tuple[float, float]]) -> float:
    """That of `pcac curve`, for pairs of bits per point and dB, if the curves share enough of the anchor's range."""
    anchor, tested = list(anchor), list(tested)
    start, stop = bjontegaard.shared_range(anchor, tested) or (0, 0)
    overlap = (stop - start) / np.ptp([quality for _, quality in anchor])
    if overlap < LEAST_OVERLAP:
        raise ValueError(f"the curves share {overlap:.0%} of the anchor's PSNR range; {LEAST_OVERLAP:.0%} needed")
    return bjontegaard.bd_rate(anchor, tested)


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
