"""The built-in cloud, and the picture that `pcac demo` draws of it."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
from sklearn.datasets import load_sample_image

from pcac_plugin.analysis.curve import COLOR, curve_point
from pcac_plugin.analysis.pictures import curves, figures, render
from pcac_plugin.model.cloud import Cloud

SHOWN_Q = 32
CREDIT = "Photograph by danielbuechele, CC BY 2.0, as bundled with scikit-learn"


def draped_photograph() -> Cloud:
    """A photograph on a waving flag, with one voxel for each pixel."""
    photograph = load_sample_image("china.jpg")
    row, x = np.indices(photograph.shape[:2]).reshape(2, -1)
    wave = np.sin(x / 48 + row / 170)
    y = photograph.shape[0] - row + np.rint(14 + 10 * np.sin(x / 48 + 1))
    z = np.rint(50 + (18 + x / 32) * wave)
    return Cloud(np.column_stack([x, y, z]).astype(np.float32), {"colors": photograph.reshape(-1, 3)})


def save_picture(cloud: Cloud, decoded: Cloud, titles: Sequence[str], path: str | os.PathLike[str]) -> None:
    """The cloud beside its decoded copy, over the error map and the rate-distortion curve."""
    camera = render.aim_camera(cloud.positions, figures.PANEL_PIXELS, render.View("y", -16, 12))
    figure = figures.new_figure(11, 8.6)
    *places, plot = figure.subplots(2, 2).flat
    for axes, panel in zip(places, figures.comparison_panels(cloud, decoded, titles, camera), strict=True):
        figures.draw_panel(figure, axes, panel)
    points = [curve_point(cloud, q) for q in (8, 16, 32, 64, 128)]
    curves.draw_curves(plot, {"pcac": points}, {}, COLOR, "Quality against size")
    figure.supxlabel(CREDIT, color=figures.MUTED, fontsize=8)
    figures.save_figure(figure, path)
