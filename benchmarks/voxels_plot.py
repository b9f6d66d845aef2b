"""The rate-distortion curves of `benchmarks.voxels`, one panel for each cloud."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from benchmarks.gpcc import Sizes
from benchmarks.scores import RatePoint, bd_rates
from pcac_plugin.analysis.bjontegaard import log_rate
from pcac_plugin.analysis.pictures import figures

EFFORT_COLORS = {"fast": figures.PALETTE[2], "default": figures.PALETTE[0], "best": figures.PALETTE[1]}


def plot_curves(results: Mapping[Path, tuple[Sizes, Mapping[str, Sizes]]], path: Path) -> None:
    """`results` holds each cloud's sizes: G-PCC's, and ours by effort."""
    columns = min(len(results), 3)
    rows = math.ceil(len(results) / columns)
    figure = figures.new_figure(max(3.7 * columns, 6.5), 3.1 * rows + 0.9)
    for number, (ply, (anchor, ours)) in enumerate(results.items()):
        axes = figure.add_subplot(rows, columns, number + 1)
        x_label = "colour bits per point" if number >= len(results) - columns else ""
        figures.style_plot(axes, re.sub(r"_vox\d+.*", "", ply.stem), x_label, "" if number % columns else "Y PSNR, dB")
        _draw_panel(axes, anchor, ours)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=4,
        frameon=False,
        labelcolor=figures.INK,
    )
    figure.get_layout_engine().set(hspace=0.06, wspace=0.04, w_pad=0.1, h_pad=0.08)  # type: ignore[union-attr, call-arg]
    figures.save_figure(figure, path)


def _draw_panel(axes: Axes, anchor: Sizes, ours: Mapping[str, Sizes]) -> None:
    _draw_curve(axes, anchor.lossy, color=figures.MUTED, linestyle=(0, (4, 2)), label="G-PCC v23 (RAHT)")
    corner: dict[str, Any] = {"xy": (1, 0), "xycoords": "axes fraction", "textcoords": "offset points", "ha": "right"}
    corner["bbox"] = {"facecolor": "white", "edgecolor": "none", "pad": 2}
    axes.annotate("Y BD-rate", xytext=(-6, 8 + 14 * len(ours)), color=figures.MUTED, fontsize=9, **corner)
    for line, (effort, sizes) in enumerate(reversed(list(ours.items()))):
        with contextlib.suppress(ValueError):  # too little overlap
            saving = f"{bd_rates(anchor.lossy, sizes.lossy)[0]:+.1f}%".replace("-", "\N{MINUS SIGN}")
            axes.annotate(saving, xytext=(-6, 8 + 14 * line), color=EFFORT_COLORS[effort], weight="bold", **corner)
    for effort, sizes in ours.items():
        _draw_curve(axes, sizes.lossy, color=EFFORT_COLORS[effort], label=f"pcac, {effort}")
    axes.set_xlim(left=0)
    axes.locator_params(nbins=7, steps=(1, 2, 4, 5, 10))


def _draw_curve(axes: Axes, points: Sequence[RatePoint], color: str, **style: Any) -> None:
    """The measured points, joined by the curve that the BD-rate integrates."""
    curve = log_rate((point.bpp, point.psnr.y) for point in points)
    between = np.linspace(curve.x[0], curve.x[-1], 100)
    axes.plot(np.exp(curve(between)), between, color=color, lw=1.7, **style)
    axes.plot(np.exp(curve(curve.x)), curve.x, "o", color=color, ms=5, mec="white", mew=0.7, clip_on=False)
