"""A cloud, or frames one after another, in an Open3D window."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from pcac_plugin.analysis.pictures import render
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.open3d_io.convert import to_open3d
from pcac_plugin.open3d_io.library import import_open3d


def show(cloud: Cloud, title: str, view: render.View = render.GUESSED_VIEW, color_by: str | None = None) -> None:
    """Open a window, and return when it is closed."""
    camera = render.aim_camera(cloud.positions, 1000, render.view_of(cloud, view))
    play([(cloud, render.display_colors(cloud, color_by))], math.inf, title, camera)


def play(frames: Iterable[tuple[Cloud, np.ndarray]], seconds: float, title: str, camera: render.Camera) -> None:
    """Show each cloud in its colours for `seconds`, and return when the window is closed or the frames end."""
    no_window = OSError("no window can be opened here; --png FILE draws the cloud without one")
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise no_window
    window, shown = import_open3d().visualization.Visualizer(), None
    if not window.create_window(title, 1280, 900):
        raise no_window
    try:
        due = time.monotonic()
        for cloud, rgb in frames:
            points = _centered(cloud, rgb, camera)
            if shown is None:
                window.add_geometry(shown := points)
                _aim(window, camera)
            else:
                shown.points, shown.colors = points.points, points.colors
                window.update_geometry(shown)
            due = max(due + seconds, time.monotonic())
            while (is_open := window.poll_events()) and time.monotonic() < due:  # `run` would keep Ctrl-C waiting
                time.sleep(1 / 120)
            if not is_open:
                return
    finally:
        window.destroy_window()


def _centered(cloud: Cloud, rgb: np.ndarray, camera: render.Camera) -> Any:
    """OpenGL's floats cannot hold map coordinates."""
    finite = np.isfinite(cloud.positions).all(axis=1)
    colors = np.nan_to_num(rgb[finite]).clip(0, 1)
    return to_open3d(Cloud(cloud.positions[finite] - camera.center, {"colors": colors}, color_range=1))


def _aim(window: Any, camera: render.Camera) -> None:
    window.get_render_option().point_size = 2 * camera.splat_radius
    _, down, away = (camera.axes / np.linalg.norm(camera.axes, axis=0)).T
    window.get_view_control().set_front(-away)
    window.get_view_control().set_up(-down)
