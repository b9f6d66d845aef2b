"""Plots of quality against rate."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcac_plugin.analysis.curve import COLOR, Curve, CurvePoint, Tradeoff
from pcac_plugin.analysis.pictures.figures import INK, MUTED, PALETTE, new_figure, style_plot, use_log_rate

_GIVEN_MARKERS = "s^Dvx+*"


def curve_figure(
    measured: Mapping[str, Sequence[CurvePoint]], given: Mapping[str, Curve], tradeoff: Tradeoff, title: str
) -> Figure:
    """The rate-distortion plot of one cloud."""
    figure = new_figure(7.5, 4.8)
    draw_curves(figure.subplots(), measured, given, tradeoff, title)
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
        settings = {"step": point.resample, "q": point.q}
        label = ", ".join(f"{name} = {value:g}" for name, value in settings.items() if value)
        for place in tradeoff.curve([point]):
            axes.annotate(label, place, (6, -11), textcoords="offset points", color=PALETTE[0], fontsize=9)
    style_plot(axes, title, tradeoff.rate_label, "PSNR, dB" if shows_chroma else tradeoff.quality_label)
    axes.set_xscale("log")
    axes.margins(0.12, 0.1)
    use_log_rate(axes)
    for text in axes.legend(frameon=False, labelcolor=INK, loc="lower right").get_texts():
        text.set_parse_math(False)


def _draw(axes: Axes, curve: Curve, name: str, **style: object) -> None:
    ordered = sorted(curve)
    axes.plot([rate for rate, _ in ordered], [quality for _, quality in ordered], label=name, **style)  # type: ignore[arg-type]
