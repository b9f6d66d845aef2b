"""Frames as an animated picture, taken by one camera that stands still."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from pcac_plugin.analysis.pictures import render
from pcac_plugin.analysis.pictures.coloring import color_points
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import PcacError
from pcac_plugin.runtime.atomic import replacing

ANIMATED_SUFFIXES = (".gif", ".png", ".webp")
_SAMPLE_POINTS = 20_000  # of each frame that the camera is aimed at
_SHORTEST_MILLISECONDS = 20  # browsers show a quicker GIF at ten frames a second


def aim_at_frames(clouds: Iterable[Cloud], size: int, view: render.View) -> render.Camera:
    """A camera that sees all of a few frames, with splats of the size that one of them needs."""
    drawable = [cloud for cloud in clouds if np.isfinite(cloud.positions).all(axis=1).any()]
    if not drawable:
        raise PcacError("the frames have no finite points to draw")
    view = render.view_of(drawable[0], view)
    samples = [cloud.positions[:: len(cloud) // _SAMPLE_POINTS + 1] for cloud in drawable]
    camera, single = (render.aim_camera(each, size, view) for each in (np.concatenate(samples), drawable[0].positions))
    zoom = float(np.linalg.norm(camera.axes) / np.linalg.norm(single.axes))
    return dataclasses.replace(camera, splat_radius=single.splat_radius * min(zoom, 1))


def photograph_frames(clouds: Iterable[Cloud], camera: render.Camera, color_by: str | None) -> Iterator[np.ndarray]:
    for cloud in clouds:
        yield render.photograph(cloud, camera, color_points(cloud, color_by, render.view_of(cloud).up or "z"))


def save_animation(images: Iterable[np.ndarray], seconds: float, path: str | os.PathLike[str]) -> int:
    """Write RGBA images that each show for `seconds`, on white and in a loop. Returns how many there were."""
    first, *rest = (Image.fromarray(image[..., :3]) for image in images)  # the renderer's clear pixels are white
    duration = max(round(1000 * seconds), _SHORTEST_MILLISECONDS)
    with replacing(path) as file:
        first.save(file, Path(path).suffix[1:], save_all=True, append_images=rest, duration=duration, loop=0)
    return 1 + len(rest)
