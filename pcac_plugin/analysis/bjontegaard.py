"""Set rate-distortion curves against each other, and read those of other codecs."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator

from pcac_plugin.analysis.curve import Curve
from pcac_plugin.model.errors import PcacError


def shared_range(anchor: Curve, tested: Curve) -> tuple[float, float] | None:
    """The lowest and the highest quality that both curves reach, if they overlap."""
    qualities = [[quality for _, quality in curve] for curve in (anchor, tested)]
    if not all(qualities):
        return None
    low, high = max(map(min, qualities)), min(map(max, qualities))
    return (low, high) if low < high else None


def bd_rate(anchor: Curve, tested: Curve) -> float:
    """Bjøntegaard delta: how many per cent more bits `tested` spends than `anchor` at equal quality.

    Log rate is interpolated by PCHIP, and averaged over the `shared_range`.
    """
    if (shared := shared_range(anchor, tested)) is None:
        raise ValueError("the curves share no range of PSNR")
    old, new = (log_rate(curve).integrate(*shared) for curve in (anchor, tested))
    return 100 * math.expm1((new - old) / (shared[1] - shared[0]))


def log_rate(curve: Iterable[tuple[float, float]]) -> PchipInterpolator:
    """The logarithm of the rate as a function of PSNR. Of points with one PSNR, the cheapest counts."""
    cheapest = {quality: rate for rate, quality in sorted(curve, reverse=True)}
    decibels, rates = zip(*sorted(cheapest.items()), strict=True)
    return PchipInterpolator(decibels, np.log(rates))


def read_curves(path: str, cloud_name: str) -> dict[str, Curve]:
    """Curves by name, from CSV rows of a name, bits a point and dB, or from JSON.

    JSON maps each name to a list of [bits a point, dB], or to such lists by the name of the cloud.
    """
    try:
        text = Path(path).read_text("utf-8-sig")
        found = json.loads(text) if path.lower().endswith(".json") else _curves_of_table(text)
        pairs = {name: each.get(cloud_name, []) if isinstance(each, dict) else each for name, each in found.items()}
        curves: dict[str, Curve] = {name: [_point(*pair) for pair in each] for name, each in pairs.items() if each}
    except (ValueError, TypeError, AttributeError, csv.Error) as error:
        raise PcacError(f"{path}: expected names with pairs of bits a point and dB ({error})") from None
    if not curves:
        raise PcacError(f"{path}: it has no points for {cloud_name}")
    return curves


def _curves_of_table(text: str) -> dict[str, list[list[str]]]:
    """Rows before the first that ends in a number are a title or a heading."""
    delimiter = next((mark for mark in "\t;" if mark in text), ",")
    rows = [row for row in csv.reader(text.splitlines(), delimiter=delimiter) if any(map(str.strip, row))]
    while rows and not (len(rows[0]) == 3 and rows[0][2].strip()[:1].isdigit()):
        del rows[0]
    curves: dict[str, list[list[str]]] = {}
    for name, *numbers in rows:
        curves.setdefault(name.strip(), []).append([number.replace(",", ".") for number in numbers])
    return curves


def _point(rate: Any, quality: Any) -> tuple[float, float]:
    if not (0 < float(rate) < math.inf and math.isfinite(float(quality))):
        raise ValueError(f"{rate} and {quality} cannot be plotted")
    return float(rate), float(quality)
