"""A cloud in an Open3D window."""

from __future__ import annotations

import os
import sys
import time

import numpy as np

from pcac_plugin.analysis.pictures import render
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.open3d_io.convert import to_open3d
from pcac_plugin.open3d_io.library import import_open3d


def show(cloud: Cloud, title: str, view: render.View = render.GUESSED_VIEW) -> None:
    """Open a window, and return when it is closed."""
    no_window = OSError("no window can be opened here; --png FILE draws the cloud without one")
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise no_window
    camera = render.aim_camera(cloud.positions, 1000, view)
    finite = np.isfinite(cloud.positions).all(axis=1)
    positions = cloud.positions[finite] - camera.center  # OpenGL's floats cannot hold map coordinates
    colors = np.nan_to_num(render.display_colors(cloud)[finite]).clip(0, 1)
    window = import_open3d().visualization.Visualizer()
    if not window.create_window(title, 1280, 900):
        raise no_window
    try:
        window.add_geometry(to_open3d(Cloud(positions, {"colors": colors}, color_range=1)))
        window.get_render_option().point_size = 2 * camera.splat_radius
        _, down, away = (camera.axes / np.linalg.norm(camera.axes, axis=0)).T
        window.get_view_control().set_front(-away)
        window.get_view_control().set_up(-down)
        while window.poll_events():  # `run` would keep Ctrl-C waiting until the window closed
            time.sleep(1 / 120)
    finally:
        window.destroy_window()
