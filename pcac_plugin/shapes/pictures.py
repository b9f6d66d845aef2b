"""Figures of shapes, of embeddings and of training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from pcac_plugin.analysis.pictures.figures import INK, PALETTE, draw_image, new_figure, style_plot
from pcac_plugin.shapes.sampling import ShapeFrame, Up, usable

RECONSTRUCTION = "reconstruction"

_PANEL_INCHES = 2.3
_CAMERA = Rotation.from_euler("zx", (-0.6, 0.4)).as_matrix()[[0, 2, 1]]  # rows: right, up and depth
_LONGEST_TITLE = 28
_MOST_POINTS = 6000
_MOST_NAMED_GROUPS = 20
_SMOOTHED_POINTS = 200


class ShapePanel(NamedTuple):
    """One picture of a gallery. Its remark says whether it shows what the user gave, or what a model made of it."""

    title: str
    remark: str
    content: np.ndarray  # (N, 3) points, or an image
    up: Up = "z"


def gallery(panels: Sequence[ShapePanel], columns: int = 7) -> Figure:
    """Clouds and images in rows, each filling its panel."""
    figure, grid = _grid(len(panels), columns)
    for axes, (title, remark, content, up) in zip(grid, panels, strict=True):
        if content.ndim == 3:
            draw_image(axes, content, title)
        else:
            points = _thinned(content)
            _draw_shape(axes, ShapeFrame.around(points, up).normalize(points))
        _caption(axes, title, remark)
    return figure


def completion_figure(title: str, given: np.ndarray, new: np.ndarray, up: Up = "z") -> Figure:
    """A part, and beside it the same with its new points in orange."""
    given = _thinned(given)
    points = np.concatenate([given, new])
    shape = ShapeFrame.around(points, up).normalize(points)
    figure, (before, after) = _grid(2, 2)
    _draw_shape(before, shape[: len(given)])
    _caption(before, title, "as given")
    _draw_shape(after, shape, marked=len(new))
    _caption(after, "completed", f"orange: {RECONSTRUCTION}")
    return figure


def cluster_figure(places: np.ndarray, groups: Sequence[str]) -> Figure:
    """A t-SNE map, coloured by group."""
    figure = new_figure(8, 6.5)
    axes = figure.subplots()
    names, members = np.unique(groups, return_inverse=True)
    colors = colormaps["tab10" if len(names) <= 10 else "tab20"](np.arange(len(names)) % 20)
    size = np.clip(6000 / len(places), 6, 50)
    x, y = places.T
    dots = [axes.scatter(x[members == at], y[members == at], size, color=ink, lw=0) for at, ink in enumerate(colors)]
    style_plot(axes, f"t-SNE of {len(places):,} embeddings")
    axes.set(xticks=[], yticks=[], aspect="equal")
    if 1 < len(names) <= _MOST_NAMED_GROUPS:
        legend = figure.legend(dots, names, loc="outside right center", frameon=False, markerscale=(50 / size) ** 0.5)
        for text in legend.get_texts():
            text.set(parse_math=False, color=INK)
    return figure


def loss_figure(distances: Mapping[str, Sequence[float]]) -> Figure:
    """The Chamfer distance of each task, step by step and smoothed."""
    figure = new_figure(4.2 * len(distances), 3.6)
    panels = figure.subplots(1, len(distances), sharey=True, squeeze=False)[0]
    for axes, color, (task, values) in zip(panels, PALETTE, distances.items(), strict=False):
        scaled = 1000 * np.array(values)
        runs = np.array_split(np.arange(len(scaled)), min(len(scaled), _SMOOTHED_POINTS))
        axes.semilogy(scaled, color=color, alpha=0.2, lw=0.5)
        axes.semilogy([run.mean() for run in runs], [scaled[run].mean() for run in runs], color=color)
        axes.yaxis.set_major_formatter("{x:g}")
        style_plot(axes, task, "step", "Chamfer distance \N{MULTIPLICATION SIGN} 1000" if axes is panels[0] else "")
    return figure


def _grid(count: int, columns: int) -> tuple[Figure, list[Axes]]:
    rows = -(-count // columns)
    columns = -(-count // rows)
    figure = new_figure(columns * _PANEL_INCHES, rows * (_PANEL_INCHES + 0.45))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _thinned(points: np.ndarray) -> np.ndarray:
    """Few enough of the points to draw."""
    return usable(points[np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]])


def _caption(axes: Axes, title: str, remark: str) -> None:
    if len(title) > _LONGEST_TITLE:
        title = f"\N{HORIZONTAL ELLIPSIS}{title[1 - _LONGEST_TITLE :]}"
    axes.set_title(f"{title}\n({remark})", color=INK, fontsize=10, parse_math=False)


def _draw_shape(axes: Axes, shape: np.ndarray, marked: int = 0) -> None:
    """Dots coloured by height, but for the last `marked`, and darker with distance."""
    view = shape @ _CAMERA.T
    colors = colormaps["viridis"](0.45 + 0.45 * shape[:, 2])[:, :3]
    colors[len(shape) - marked :] = to_rgb(PALETTE[1])
    colors = (colors * (0.9 - 0.25 * view[:, 2:])).clip(0, 1)
    order = np.argsort(-view[:, 2])
    axes.scatter(view[order, 0], view[order, 1], 3, colors[order], linewidths=0, clip_on=False)
    axes.set(xlim=(-1, 1), ylim=(-1, 1), aspect="equal")
    axes.set_axis_off()
