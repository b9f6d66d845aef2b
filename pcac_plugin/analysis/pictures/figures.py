"""The house style of every figure, and the figures that the command line draws."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, FigureBase

from pcac_plugin.analysis import metrics
from pcac_plugin.analysis.pictures import render
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.runtime.atomic import replacing

INK, MUTED, RULE = "#1f2933", "#6b7785", "#e3e7eb"
PALETTE = ("#0b6bcb", "#e8710a", "#1a9c6b", "#9350c4", "#d1395c")
DOTS_PER_INCH = 150
PANEL_PIXELS = 900


def new_figure(width_inches: float, height_inches: float) -> Figure:
    """A figure that belongs to no window, and that lays itself out."""
    return Figure((width_inches, height_inches), DOTS_PER_INCH, facecolor="white", layout="constrained")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write the whole picture or nothing, in the format that the suffix names."""
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix.removeprefix(".") or "png")


def style_plot(axes: Axes, title: str = "", x_label: str = "", y_label: str = "") -> None:
    """Light rules, no box, and a title flush left."""
    axes.set_title(title, loc="left", color=INK, fontsize=11, fontweight="bold", parse_math=False)
    axes.set_xlabel(x_label, color=MUTED)
    axes.set_ylabel(y_label, color=MUTED)
    axes.grid(color=RULE, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    axes.tick_params(which="both", length=0, colors=MUTED, labelsize=9)


def use_log_rate(axes: Axes) -> None:
    """A logarithmic horizontal axis with plain numbers on it."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 400 * low else (1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


def draw_image(axes: Axes, image: np.ndarray, title: str = "") -> None:
    """A rendered cloud under a caption."""
    axes.imshow(image, interpolation="hanning")
    axes.set_title(title, color=INK, fontsize=10, parse_math=False)
    axes.set_axis_off()


def comparison_figure(
    reference: Cloud, other: Cloud, titles: Sequence[str], view: render.View, color_range: int | None = None
) -> Figure:
    """Two clouds side by side, and maps of their differences."""
    camera = render.aim_camera(reference.positions, PANEL_PIXELS, render.view_of(reference, view))
    panels = comparison_panels(reference, other, titles, camera, color_range)
    width, height = 0.75 * camera.width / DOTS_PER_INCH, 0.75 * camera.height / DOTS_PER_INCH
    columns = 2 if len(panels) == 4 and width > height else len(panels)
    rows = len(panels) // columns
    figure = new_figure(columns * max(width, 2.8) + 0.3, rows * (height + 0.5) + 0.5)
    for axes, panel in zip(figure.subplots(rows, columns).flat, panels, strict=True):
        draw_panel(figure, axes, panel)
    return figure


class Panel(NamedTuple):
    """A rendered cloud, and the key to its colours if they stand for numbers."""

    image: np.ndarray
    title: str
    key: ScalarMappable | None = None


def comparison_panels(
    reference: Cloud, other: Cloud, titles: Sequence[str], camera: render.Camera, color_range: int | None = None
) -> list[Panel]:
    """Both clouds, then a map of colour error and one of position error, each only where it has something to say."""
    pairing = metrics.Pairing(reference, other, color_range)
    first, second = (points.positions for points in pairing.points)
    clouds = [reference, other]
    if pairing.colors:
        clouds = [
            Cloud(at, {"colors": rgb.values}, {}, 255) for at, rgb in zip((first, second), pairing.colors, strict=True)
        ]
    cameras = camera, render.with_splats_for(camera, second, aimed_at=first)
    panels = list(map(Panel, map(render.photograph, clouds, cameras), titles))
    # Both ways, to show what is missing and what is extra.
    distances = np.concatenate([direction.matches.distances for direction in pairing.directions])
    if pairing.colors and ((errors := pairing.color_errors(0)).any() or not distances.any()):
        errors = np.sqrt(np.mean(np.square(errors, dtype=np.float64), axis=1))
        panels.append(_error_map(first, errors, camera, "colour error, RMS of RGB in 255ths"))
    if not pairing.colors or distances.any():
        panels.append(_error_map(np.concatenate([first, second]), distances, camera, "distance to the other cloud"))
    return panels


def draw_panel(figure: FigureBase, axes: Axes, panel: Panel) -> None:
    """An image, with its key beneath it."""
    draw_image(axes, panel.image, panel.title)
    if panel.key is not None:
        bar = figure.colorbar(panel.key, axes.inset_axes((0.15, -0.05, 0.7, 0.022)), orientation="horizontal")
        bar.ax.spines[:].set_visible(False)
        bar.ax.xaxis.set_major_locator(ticker.MaxNLocator(4))
        bar.ax.xaxis.set_major_formatter("{x:.3g}")
        bar.ax.tick_params(length=0, colors=MUTED, labelsize=8)


def _error_map(positions: np.ndarray, errors: np.ndarray, camera: render.Camera, title: str) -> Panel:
    raster, errors = render.rasterize(positions.astype(np.float64), camera), np.nan_to_num(errors, posinf=0)
    key = ScalarMappable(Normalize(0, np.percentile(errors, 99.5) or errors.max() or 1), colormaps["inferno"])
    return Panel(render.paint(raster, key.to_rgba(errors, bytes=True)[:, :3] / np.float32(255)), title, key)
