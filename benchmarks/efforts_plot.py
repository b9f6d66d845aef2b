"""The plot of `benchmarks.efforts`: size against read speed, one panel for each cloud."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, NullLocator

from pcac_plugin.analysis.pictures import figures
from pcac_plugin.model.efforts import EFFORTS

Points = Mapping[str, tuple[float, float]]  # for each codec: points read a second, and bits a point

LABEL_OFFSET = 7  # typographic points


def plot_sizes_and_speeds(panels: Mapping[str, Points], path: Path) -> None:
    figure = figures.new_figure(3.7 * len(panels), 3.7)
    for number, (title, points) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), number + 1, sharex=figure.axes[0] if number else None)
        figures.style_plot(axes, title, "million points read a second, one thread", "" if number else "bits a point")
        _draw_panel(axes, {codec: (speed / 1e6, bits) for codec, (speed, bits) in points.items()})
    figures.save_figure(figure, path)


def _draw_panel(axes: Axes, points: Points) -> None:
    ours = [point for codec, point in points.items() if codec in EFFORTS]
    axes.plot(*zip(*ours, strict=True), color=figures.PALETTE[0], linewidth=1.5)
    for codec, point in points.items():
        color = figures.PALETTE[0] if codec in EFFORTS else figures.MUTED
        axes.plot(*point, "o" if codec in EFFORTS else "s", color=color, markersize=6)
        # The column efforts lie close together, so their labels alternate above and below; LAZ lies above `fast`.
        below = codec in ("instant", "fast", "best")
        axes.annotate(
            codec,
            point,
            (LABEL_OFFSET if codec == "default" else 0, -LABEL_OFFSET if below else LABEL_OFFSET),
            textcoords="offset points",
            ha="right" if codec == "default" else "center",
            va="top" if below else "bottom",
            color=color if codec in EFFORTS else figures.INK,
        )
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.margins(x=0.12)
    axes.set_ylim(0, 1.15 * max(bits for _, bits in points.values()))
