"""A picture of one cloud, with the key to its colours and a scale bar in a band beneath it."""

from __future__ import annotations

import math

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pcac_plugin.analysis.pictures import render
from pcac_plugin.analysis.pictures.coloring import Coloring, color_points
from pcac_plugin.analysis.pictures.figures import INK, MUTED
from pcac_plugin.analysis.pictures.viewpoint import GUESSED_VIEW, View, view_of
from pcac_plugin.model.bounds import bounds_of
from pcac_plugin.model.cloud import Cloud

_INCHES = 9.0  # of the longer side, whatever its pixels, so that the lettering keeps its proportion
_LINE_INCHES, _POINTS = 0.22, 10  # of the lettering
_LEAST_WIDTH, _SWATCHES_A_ROW = 0.6, 3  # the first as a share of the longer side: room for the key beside the bar
_UNITS = {"metre": "m", "foot": "ft", "US survey foot": "ft"}
_METRES_A_DEGREE = 111_320.0
_LEAST_LETTERED_PIXELS = 200


def cloud_figure(cloud: Cloud, size: int = 1400, view: View = GUESSED_VIEW, color_by: str | None = None) -> Figure:
    """The figure has `size` pixels on its longer side. `color_by` is as for `color_points`."""
    view = view_of(cloud, view)
    coloring = color_points(cloud, color_by, view.up or "z")
    cloud, unit = _with_unit(cloud)
    camera = render.aim_camera(cloud.positions, size, view, max_height=size - band_height(coloring, size))
    return with_band(render.photograph(cloud, camera, coloring), size, camera, coloring, unit)


def band_height(coloring: Coloring, size: int) -> int:
    """In pixels. A small picture has no band."""
    lines = 1.6 + max(math.ceil(len(coloring.swatches) / _SWATCHES_A_ROW), 1.4 * bool(coloring.ramp), 0.4)
    return round(lines * _LINE_INCHES * size / _INCHES) if size >= _LEAST_LETTERED_PIXELS else 0


def with_band(image: np.ndarray, size: int, camera: render.Camera, coloring: Coloring, unit: str) -> Figure:
    """The camera's image at the top, in the middle, and the band beneath it."""
    band, dots_per_inch = band_height(coloring, size), size / _INCHES
    width, height = max(camera.width, round(_LEAST_WIDTH * size)), camera.height + band
    figure = Figure(((width + 0.01) / dots_per_inch, (height + 0.01) / dots_per_inch), dots_per_inch, facecolor="white")
    figure.figimage(image, (width - camera.width) // 2, band)
    if band:
        _draw_scale_bar(figure, camera.pixels_a_unit / dots_per_inch, unit)
        _draw_key(figure, coloring)
    return figure


def unit_of(cloud: Cloud) -> str:
    """That of its positions, if its source tells."""
    if (system := cloud.crs) is None or not system.axis_info:
        return "m" if {"e57", "sweep", "ros"} & cloud.metadata.keys() else ""
    return _UNITS.get(system.axis_info[0].unit_name, system.axis_info[0].unit_name)


def _with_unit(cloud: Cloud) -> tuple[Cloud, str]:
    """The points in one unit of length, and its name. Degrees become metres, like the heights."""
    if (system := cloud.crs) is None or not system.is_geographic:
        return cloud, unit_of(cloud)
    box = bounds_of(cloud.positions)
    if box is None or max(-box.low[1], box.high[1]) > 90:  # no latitudes, whatever the file says
        return cloud, ""
    narrowing = math.cos(math.radians((box.low[1] + box.high[1]) / 2))
    return Cloud(cloud.positions * [_METRES_A_DEGREE * narrowing, _METRES_A_DEGREE, 1]), "m"


def _draw_scale_bar(figure: Figure, inches_a_unit: float, unit: str) -> None:
    """A round length of at most a fifth of the width. The camera has no perspective, so it holds everywhere."""
    most = figure.get_figwidth() / 5 / inches_a_unit
    power = 10.0 ** math.floor(math.log10(most))
    length = max(factor * power for factor in (1, 2, 5) if factor * power <= most * 1.001)
    left, right, y = _LINE_INCHES, _LINE_INCHES + length * inches_a_unit, 0.7 * _LINE_INCHES
    inches = figure.dpi_scale_trans
    figure.add_artist(Line2D([left, right], [y, y], color=INK, lw=1.5, marker="|", ms=7, mew=1.5, transform=inches))
    label = f"{length:,g} {unit}".strip()
    figure.text(
        (left + right) / 2, y + 0.07, label, color=INK, size=_POINTS, ha="center", transform=inches, parse_math=False
    )


def _draw_key(figure: Figure, coloring: Coloring) -> None:
    width, height = figure.get_size_inches()
    if coloring.ramp is not None:
        box = 1 - 3 / width, 1.3 * _LINE_INCHES / height, 2.5 / width, 0.1 / height
        axes = figure.colorbar(coloring.ramp, figure.add_axes(box), orientation="horizontal").ax
        axes.spines[:].set_visible(False)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4 if abs(coloring.ramp.get_clim()[1]) < 1e5 else 2))
        axes.xaxis.set_major_formatter("{x:,.12g}")
        axes.tick_params(length=0, colors=MUTED, labelsize=_POINTS - 1)
        axes.set_title(coloring.title, color=INK, fontsize=_POINTS, parse_math=False)
    elif coloring.swatches:
        handles = [Patch(color=color, label=caption) for caption, color in coloring.swatches]
        settings = {"ncols": _SWATCHES_A_ROW, "frameon": False, "handlelength": 0.9, "columnspacing": 1.0}
        legend = figure.legend(handles=handles, loc="lower right", fontsize=_POINTS - 1, labelcolor=INK, **settings)
        legend.set_title(coloring.title)
        legend.get_title().set(color=INK, size=_POINTS, parse_math=False)
