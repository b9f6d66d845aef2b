"""Plots of quality against rate."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcac_plugin.analysis.curve import COLOR, Curve, CurvePoint, Tradeoff
from pcac_plugin.analysis.pictures.figures import INK, MUTED, PALETTE, draw_image, new_figure, style_plot, use_log_rate

_GIVEN_MARKERS = "s^Dvx+*"
_RENDERS_A_ROW = 3


def curve_figure(
    measured: Mapping[str, Sequence[CurvePoint]],
    given: Mapping[str, Curve],
    tradeoff: Tradeoff,
    title: str,
    original: np.ndarray | None = None,
) -> Figure:
    """The rate-distortion plot of one cloud. For splats, the `original` render and the first curve's go beneath."""
    if original is None:
        figure = new_figure(7.5, 4.8)
        draw_curves(figure.subplots(), measured, given, tradeoff, title)
        return figure
    points = next(iter(measured.values()))
    renders = [(original, "original")] + [
        (each.image, f"{_settings(each)}, {each.render_psnr:.1f} dB") for each in points
    ]
    rows = -(-len(renders) // _RENDERS_A_ROW)
    figure = new_figure(10, 4.8 + 3.5 * rows)
    grid = figure.add_gridspec(1 + rows, _RENDERS_A_ROW, height_ratios=[1.3] + [1] * rows)
    draw_curves(figure.add_subplot(grid[0, :]), measured, given, tradeoff, title)
    for place, (image, caption) in enumerate(renders, _RENDERS_A_ROW):
        draw_image(figure.add_subplot(grid[place]), np.asarray(image), caption)
    return figure


def draw_curves(
    axes: Axes, measured: Mapping[str, Sequence[CurvePoint]], given: Mapping[str, Curve], tradeoff: Tradeoff, title: str
) -> None:
    """Our curves in colour, the first with its settings, and others' in grey. A lone colour curve gets U and V too."""
    first = next(iter(measured.values()))
    shows_chroma = tradeoff is COLOR and len(measured) + len(given) == 1
    for (name, points), color in zip(measured.items(), itertools.cycle(PALETTE)):
        _draw(axes, tradeoff.curve(points), "Y" if shows_chroma else name, color=color, marker="o", lw=2.2, ms=5.5)
    for channel in (1, 2) if shows_chroma else ():
        chroma = [(point.color_bpp, point.psnr[channel]) for point in first if point.psnr and point.color_bpp]
        _draw(axes, chroma, "YUV"[channel], color=PALETTE[channel], marker="o", lw=1.1, ms=3)
    for (name, curve), marker in zip(given.items(), itertools.cycle(_GIVEN_MARKERS)):
        _draw(axes, curve, name, color=MUTED, marker=marker, lw=1, ms=4, linestyle=(0, (4, 2)))
    for point in first:
        for place in tradeoff.curve([point]):
            axes.annotate(_settings(point), place, (6, -11), textcoords="offset points", color=PALETTE[0], fontsize=9)
    style_plot(axes, title, tradeoff.rate_label, "PSNR, dB" if shows_chroma else tradeoff.quality_label)
    axes.set_xscale("log")
    axes.margins(0.12, 0.1)
    use_log_rate(axes)
    for text in axes.legend(frameon=False, labelcolor=INK, loc="lower right").get_texts():
        text.set_parse_math(False)


def _settings(point: CurvePoint) -> str:
    settings = {"step": point.resample, "q": point.q, "splat_q": point.splat_q}
    return ", ".join(f"{name} = {value:g}" for name, value in settings.items() if value)


def _draw(axes: Axes, curve: Curve, name: str, **style: object) -> None:
    ordered = sorted(curve)
    axes.plot([rate for rate, _ in ordered], [quality for _, quality in ordered], label=name, **style)  # type: ignore[arg-type]
