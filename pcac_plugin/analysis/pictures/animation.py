"""Frames as an animated picture, taken by one camera that stands still."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from pcac_plugin.analysis.pictures import render, still
from pcac_plugin.analysis.pictures.coloring import Coloring, color_points
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import PcacError
from pcac_plugin.runtime.atomic import replacing

ANIMATED_SUFFIXES = (".gif", ".png", ".webp")
_SAMPLE_POINTS = 20_000  # of each frame that the camera is aimed at
_SHORTEST_MILLISECONDS = 20  # browsers show a quicker GIF at ten frames a second


class Staging:
    """How all frames are drawn, settled from a few of them: the camera, the colours' key and the scale bar."""

    def __init__(self, clouds: Iterable[Cloud], size: int, view: render.View, color_by: str | None) -> None:
        drawable = [cloud for cloud in clouds if np.isfinite(cloud.positions).all(axis=1).any()]
        if not drawable:
            raise PcacError("the frames have no finite points to draw")
        view = render.view_of(drawable[0], view)
        self._size, self._color_by, self._up, self._unit = size, color_by, view.up or "z", still.unit_of(drawable[0])
        self._key = color_points(drawable[0], color_by, self._up)
        self.camera = _aim_at_all(drawable, size, view, size - still.band_height(self._key, size))

    def coloring(self, cloud: Cloud) -> Coloring:
        """A value has one colour in every frame."""
        return (
            color_points(cloud, self._color_by, self._up, like=self._key) if len(cloud) else Coloring(np.empty((0, 3)))
        )

    def images(self, clouds: Iterable[Cloud]) -> Iterator[np.ndarray]:
        """In RGB, on white."""
        camera = self.camera
        canvas = FigureCanvasAgg(still.with_band(np.zeros((1, 1, 4)), self._size, camera, self._key, self._unit))
        canvas.draw()
        backdrop = np.asarray(canvas.buffer_rgba())[..., :3]
        left = (backdrop.shape[1] - camera.width) // 2
        for cloud in clouds:
            image, photograph = backdrop.copy(), render.photograph(cloud, camera, self.coloring(cloud))
            image[: camera.height, left : left + camera.width] = photograph[..., :3]  # its clear pixels are white
            yield image


def _aim_at_all(clouds: list[Cloud], size: int, view: render.View, max_height: int) -> render.Camera:
    """A camera that sees all the frames, with splats of the size that one of them needs."""
    samples = np.concatenate([cloud.positions[:: len(cloud) // _SAMPLE_POINTS + 1] for cloud in clouds])
    camera, single = (render.aim_camera(each, size, view, max_height) for each in (samples, clouds[0].positions))
    zoom = camera.pixels_a_unit / single.pixels_a_unit
    return dataclasses.replace(camera, splat_radius=single.splat_radius * min(zoom, 1))


def save_animation(images: Iterable[np.ndarray], seconds: float, path: str | os.PathLike[str]) -> int:
    """Write RGB images that each show for `seconds`, in a loop. Returns how many there were."""
    first, *rest = map(Image.fromarray, images)
    duration = max(round(1000 * seconds), _SHORTEST_MILLISECONDS)
    with replacing(path) as file:
        first.save(file, Path(path).suffix[1:], save_all=True, append_images=rest, duration=duration, loop=0)
    return 1 + len(rest)
