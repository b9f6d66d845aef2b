"""Gaussian splats are judged by their pictures: some views of a scene, and the PSNR of a copy in them."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.splats import FAINTEST, Scene, Splats, visible
from pcac_plugin.numerics.splatting import Pinhole, draw
from pcac_plugin.runtime.tasks import run_in_order

WHOLE, CLOSE = 2.8, 1.4  # distances of a camera

_FOCAL = 0.5 / math.tan(math.radians(25))  # of the picture's shorter side: a field of view of 50 degrees
_CLEARED = 0.4  # of the way to the middle: what is nearer to the camera is background, and would hide the subject
_SUBJECT_RADII, _SAMPLE_SPLATS = 2.5, 20_000
_PIXELS = 512
_VIEWS = ((0, 15, WHOLE), (60, -20, CLOSE), (120, 45, WHOLE), (180, 10, CLOSE), (240, -35, WHOLE), (300, 40, CLOSE))
_BEST_PSNR = 100.0  # of a view, unless all are exact


class Renders(NamedTuple):
    """How a copy of a scene looks."""

    psnr: float  # the mean of the views' decibels
    image: np.ndarray  # the first view, in RGB from 0 to 1


class Subject(NamedTuple):
    """A cube around what a scene shows, without its background and floaters."""

    middle: np.ndarray
    half_side: float

    @classmethod
    def of(cls, cloud: Cloud) -> Subject:
        scene = Scene.of(cloud, len(cloud))
        with np.errstate(all="ignore"):
            offsets = cloud.positions[:: len(cloud) // _SAMPLE_SPLATS + 1] - scene.centre
            near = offsets[np.linalg.norm(offsets, axis=1) <= _SUBJECT_RADII * scene.bulk]
        low, high = np.percentile(near, (1, 99), axis=0) if len(near) else np.zeros((2, 3))
        return cls(scene.centre + (low + high) / 2, max((high - low).max() / 2, scene.bulk))

    def camera(self, frame: np.ndarray, distance: float, width: int, height: int) -> Pinhole:
        """One with this frame, which looks at the middle from `distance` half sides."""
        reach = distance * self.half_side
        return Pinhole(
            self.middle - reach * frame[2], frame, _FOCAL * min(width, height), width, height, _CLEARED * reach
        )


class SplatViews:
    """Six views from all round a scene, half of them close. Its y axis points down, as trainers have it."""

    def __init__(self, reference: Cloud, threads: int | None = None) -> None:
        subject, self._threads = Subject.of(reference), threads
        self._cameras = [
            subject.camera(_frame(azimuth, elevation), distance, _PIXELS, _PIXELS)
            for azimuth, elevation, distance in _VIEWS
        ]
        self._images = self._drawn(reference)
        self.image = self._images[0][..., :3]

    def of(self, copy: Cloud) -> Renders:
        images = self._drawn(copy)
        found = list(map(image_psnr, self._images, images))
        mean = math.inf if min(found) == math.inf else float(np.mean(np.minimum(found, _BEST_PSNR)))
        return Renders(mean, images[0][..., :3])

    def _drawn(self, cloud: Cloud) -> list[np.ndarray]:
        splats = Splats.of(visible(cloud))
        return list(run_in_order((functools.partial(draw, splats, each) for each in self._cameras), self._threads))


def image_psnr(one: np.ndarray, other: np.ndarray) -> float:
    """Of two images from `draw`, over RGB, leaving out the pixels that are empty in both."""
    covered = np.maximum(one[..., 3], other[..., 3]) > FAINTEST
    error = np.square(one[covered, :3] - other[covered, :3]).sum(dtype=np.float64)
    return -10 * math.log10(error / (3 * covered.sum())) if error else math.inf


def _frame(azimuth: float, elevation: float) -> np.ndarray:
    turn, tilt = np.radians([azimuth, elevation])
    right = np.array([np.cos(turn), 0, np.sin(turn)])
    ahead = np.array([-np.sin(turn) * np.cos(tilt), np.sin(tilt), np.cos(turn) * np.cos(tilt)])
    return np.array([right, np.cross(ahead, right), ahead])
