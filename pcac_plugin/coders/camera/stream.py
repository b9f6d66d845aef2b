"""A depth image as the bytes of a CAMERA stream, and back (spec/camera.md, "The stream")."""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.coders.camera.image import DepthImage
from pcac_plugin.coders.camera.layout import Layout, spread_rows
from pcac_plugin.coders.camera.nested import NestingReader, NestingWriter
from pcac_plugin.coders.camera.pinhole import MAX_SIDE, Axis, Formula, PinholeCamera
from pcac_plugin.model.errors import CorruptError

_INT32 = np.dtype("<i4")
_MAX_STRIDE = 255


def write_image(out: NestingWriter, image: DepthImage, layout: Layout) -> None:
    _write_camera(out, image.camera)
    for number in (image.width, len(image.strays), layout.is_spread):
        out.number(number)
    out.runs(image.pixels)
    out.number(image.places is not None)
    if image.places is not None:
        out.runs(image.places)
    out.number(0 if image.levels is None else len(image.levels))
    if image.levels is not None:
        out.array(image.levels)
    out.array(layout.pixels_to_rows(image.depths), layout.positions[: layout.image_rows])
    out.number(image.corrections is not None)
    if image.corrections is not None:
        out.noise(image.corrections)
    if len(image.strays):
        out.array(image.strays)


def read_image(source: NestingReader, count: int, dtype: np.dtype) -> tuple[DepthImage, Layout]:
    """For a chunk of `count` points with positions of this type."""
    camera, width = _read_camera(source), source.number("an image's width", MAX_SIDE, 1)
    stray_count, is_spread = source.number("the number of strays", count - 1), source.flag()
    pixels = source.runs(count - stray_count, width * MAX_SIDE)
    if (pixels[1:] <= pixels[:-1]).any():
        raise CorruptError("an image's pixels do not ascend")
    spread = spread_rows(pixels, width, stray_count) if is_spread else None
    if is_spread and spread is None:
        raise CorruptError("an image is too empty or too large to have a row for each pixel")
    places = _read_places(source, count) if source.flag() else None
    layout = Layout(pixels, width, stray_count, spread, places)
    level_count = source.number("the number of depth levels", count)
    levels = source.array((level_count,), camera.dtype) if level_count else None
    rows = layout.image_rows
    depths = source.array((rows,), _INT32 if level_count else camera.dtype, layout.positions[:rows])
    depths = layout.rows_to_pixels(depths)
    if level_count and not 0 <= depths.min() <= depths.max() < level_count:
        raise CorruptError(f"a pixel's depth is not one of the {level_count} levels")
    corrections = source.array((len(pixels), 3), f"<i{dtype.itemsize}") if source.flag() else None
    strays = source.array((stray_count, 3), dtype) if stray_count else np.empty((0, 3), dtype)
    return DepthImage(camera, width, pixels, depths, levels, corrections, strays, places), layout


def _write_camera(out: NestingWriter, camera: PinholeCamera) -> None:
    out.number(camera.single)
    for axis in (camera.x, camera.y):
        out.signed(axis.first)
        out.number(axis.stride)
        out.real(axis.center)
        out.real(axis.focal)
        out.number(axis.formula)
    out.number(camera.pose is not None)
    for value in () if camera.pose is None else camera.pose.flat:
        out.real(value)


def _read_camera(source: NestingReader) -> PinholeCamera:
    single, x, y = source.flag(), _read_axis(source), _read_axis(source)
    pose = np.reshape([_finite(source) for _ in range(12)], (3, 4)) if source.flag() else None
    return PinholeCamera(x, y, single, pose)


def _read_axis(source: NestingReader) -> Axis:
    first, stride = source.signed(_INT32), source.number("a stride", _MAX_STRIDE, 1)
    return Axis(first, stride, _finite(source), _finite(source), Formula(source.number("a formula", max(Formula))))


def _finite(source: NestingReader) -> float:
    if not math.isfinite(value := source.real()):
        raise CorruptError(f"a camera has the parameter {value}")
    return value


def _read_places(source: NestingReader, count: int) -> np.ndarray:
    places, taken = source.runs(count, count).astype(np.intp), np.zeros(count, bool)
    taken[places] = True
    if not taken.all():
        raise CorruptError("an image's order does not name each point once")
    return places
