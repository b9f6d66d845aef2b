"""Vectors for spec/camera.md."""

import math
import struct
from unittest import mock

import numpy as np
from conformance import crafting as c, ordinary, planes
from conformance.crafting import Vector, uint
from depth_images import camera_cloud, in_gray, moved, pose
from reference_decoder.header import Coder

from pcac_plugin.coders.camera import recognition
from pcac_plugin.coders.planes.columns import Clues
from pcac_plugin.coders.planes.field import encode_array
from pcac_plugin.model.cloud import rows

COUNT = 12
PIXELS = [(1, 5), (10, 7)]  # in lines of 4, so that one line is empty
THREE_FLOATS = [("a", c.kind("f8", 3))]
TURN = (0.6, -0.8, 0, 1.5, 0.8, 0.6, 0, -2, 0, 0, 1, 0.1)


def families():
    return {"ordinary": encoded(), "edge": named(unusual()), "invalid": [*named(faulty(), "corrupt"), unknown()]}


def encoded():
    small = {"width": 26, "height": 20, "intrinsics": (31.7, 30.9, 12.6, 9.3)}
    plain, single = camera_cloud(**small), camera_cloud(np.float32, **small)
    clouds = {
        "float64": ("Float64 points with colours", plain, {}),
        "instant": (
            "Float32 points in two runs",
            rows(single, np.roll(np.arange(len(single)), 99)),
            {"effort": "instant"},
        ),
        "invalid-pixels": ("NaN for each pixel without a depth", camera_cloud(keep_invalid=True, **small), {}),
        "intensity": ("Gray values and NaN", in_gray(camera_cloud(keep_invalid=True, **small)), {}),
        "intensity-instant": ("Gray values in float32", in_gray(single), {"effort": "instant"}),
        "learned-colors": ("Colours at effort best", plain, {"effort": "best"}),
        "lossy-colors": ("Lossy colours", plain, {"q": 16, "effort": "fast"}),
        "moved": ("Points that were moved", moved(camera_cloud(width=56, height=42), pose()), {"effort": "instant"}),
    }
    for name, (purpose, cloud, options) in clouds.items():
        with mock.patch.object(recognition, "FEWEST_POINTS", 0):
            assert recognition.find_camera(cloud.positions), name
            yield Vector(f"camera-{name}", f"{purpose}, from a depth camera.", ordinary.encoded(cloud, **options))


def nested(*streams):
    return uint(len(streams)) + b"".join(uint(coder, len(data)) + planes.stored(data) for coder, data in streams)


def as_planes(values, dtype):
    return Coder.PLANES, encode_array(np.array(values, dtype), (), Clues())


def array(values, dtype="<i4"):
    return nested(as_planes(values, dtype))


def runs(pairs):
    return uint(len(pairs)) + array(pairs)


def axis(first=-2, stride=1, center=0.3, focal=5.1, formula=0):
    return planes.signed(first) + uint(stride) + struct.pack("<2d", center, focal) + uint(formula)


def image(
    single=0, x=None, y=None, matrix=(), width=4, strays=0, spread=0, pixels=PIXELS, places=None, levels=(1.1, 2.7),
    depths=None, corrections=b"", tail=b"",
):  # fmt: skip
    return b"".join(
        [
            uint(single)
            + (x or axis())
            + (y or axis())
            + uint(bool(matrix))
            + struct.pack(f"<{len(matrix)}d", *matrix),
            uint(width, strays, spread) + runs(pixels) + (uint(1) + runs(places) if places else uint(0)),
            uint(len(levels)) + (array(levels, "<f4" if single else "<f8") if levels else b""),
            depths or array(np.arange(COUNT - strays) % 2),
            uint(bool(corrections)) + corrections + tail,
        ]
    )


def file(data=None, more=(), attributes=(), dtype="<f8", **keywords):
    streams = [(0, Coder.CAMERA, image(**keywords) if data is None else data), *more]
    return c.one_chunk(COUNT, streams, attributes, positions=c.kind(dtype.lstrip("<"), 3))


def gray(others=(), corrections=(0,) * COUNT, step=1777):
    colors = array((np.arange(3 * COUNT).reshape(-1, 3) * step).astype("<i2"), "<i2")
    count = sum(length for _, length in others)
    listed = runs(others) + array(np.arange(3 * count).reshape(-1, 3), "<f8") if others else b""
    return 1, Coder.INTENSITY, uint(count) + listed + colors + array(corrections)


def named(cases, error=None):
    return [Vector(f"camera-{name}", purpose, data, error) for name, (purpose, data) in cases.items()]


def unusual():
    far = np.arange(3 * COUNT).reshape(-1, 3) * 2**58 - 2**62
    noisy = Coder.COLUMNS, c.stream(c.columns(c.numbers(search=2)), c.noise("camera", 200))
    strays = {"strays": 2, "pixels": [(1, 5), (10, 5)], "tail": array([[math.nan] * 3, [1, -math.inf, -0.0]], "<f8")}
    in_rows = {"more": [(1, *noisy)], "attributes": [("a", c.kind("i4"))], "places": [(5, 7), (-12, 5)]} | strays
    formulas = {"x": axis(stride=3, formula=1), "y": axis(formula=2)}
    return {
        "formulas": ("The other two formulas, and a stride.", file(**formulas)),
        "widened": ("A camera in float32 for float64 positions.", file(single=1, **formulas)),
        "narrowed": ("A camera in float64 for float32 positions.", file(dtype="<f4")),
        "zeros": ("Products of -0.0.", file(x=axis(center=0), y=axis(center=1, focal=-3), levels=(-1.5, -0.0))),
        "pose": ("A pose after a camera in float32.", file(single=1, matrix=TURN)),
        "no-levels": ("Depths as floats.", file(levels=(), depths=array(np.arange(COUNT) / 7, "<f8"))),
        "no-depth-streams": ("An array without streams is zeros.", file(depths=nested())),
        "corrections": ("Corrections that wrap around.", file(corrections=array(far, "<i8"))),
        "rows": ("Strays, an order, and neighbours by the rows' positions.", file(**in_rows)),
        "spread-rows": ("The same in spread rows, with an empty line.", file(spread=1, depths=nested(), **in_rows)),
        "intensity-of-any-colors": (
            "Colours outside 8 bits, large corrections and other rows.",
            file(more=[gray([(2, 2), (7, 1)], np.arange(COUNT) * -(2**25))], attributes=THREE_FLOATS),
        ),
        "last-pixel": ("The greatest image.", file(width=2**15, pixels=[(0, 11), (2**30 - 12, 1)])),
    }


def faulty():
    borrowing = Coder.COLUMNS, c.stream(c.columns(c.plain(), needs=(1,)))
    cases = {
        "cut-short": file(image()[:-1]),
        "twice": file(more=[(0, Coder.CAMERA, image())]),
        "with-columns": file(more=[(0, Coder.COLUMNS, b"")]),
        "on-an-attribute": file(more=[(1, Coder.CAMERA, image())], attributes=THREE_FLOATS),
        "within-a-camera": file(depths=nested((Coder.CAMERA, image()))),
        "of-integers": file(dtype="<i4"),
        "of-big-endian-floats": file(dtype=">f8"),
        "stride-0": file(x=axis(stride=0)),
        "formula-3": file(y=axis(formula=3)),
        "center-of-nan": file(x=axis(center=math.nan)),
        "infinite-pose": file(matrix=(math.inf, *TURN[1:])),
        "focal-length-0": file(x=axis(focal=0)),
        "point-that-overflows": file(dtype="<f4", levels=(1, 1e300)),
        "width-0": file(width=0),
        "only-strays": file(strays=COUNT, depths=nested()),
        "runs-too-short": file(pixels=[(0, 11)]),
        "run-of-no-length": file(pixels=[(0, 12), (3, 0)]),
        "run-below-0": file(pixels=[(-1, 12)]),
        "run-past-the-last-line": file(pixels=[(4 * 2**15 - 11, 12)]),
        "pixel-used-twice": file(pixels=[(0, 6), (-1, 6)]),
        "place-used-twice": file(places=[(0, 6), (-1, 6)]),
        "too-empty-to-spread": file(width=40, spread=1, pixels=[(0, 11), (13, 1)], depths=nested()),
        "level-out-of-range": file(depths=array(np.arange(COUNT) % 3)),
        "array-of-three-streams": file(depths=nested(*[(Coder.COLUMNS, b"")] * 3)),
        "intensity-without-a-camera": c.one_chunk(COUNT, [gray()], THREE_FLOATS),
        "intensity-as-positions": c.one_chunk(COUNT, [(0, *gray()[1:])], positions=c.kind("f8", 3)),
        "intensity-twice": file(more=[gray(), gray()], attributes=THREE_FLOATS),
        "intensity-of-one-float": file(more=[gray()], attributes=[("a", c.kind("f8"))]),
        "intensity-of-integers": file(more=[gray()], attributes=[("a", c.kind("i8", 3))]),
        "intensity-of-nan": file(more=[gray(corrections=(2**31 - 1,) * COUNT, step=0)], attributes=THREE_FLOATS),
        "intensity-with-a-row-twice": file(more=[gray([(2, 2), (-1, 1)])], attributes=THREE_FLOATS),
        "array-that-needs-a-field": file(depths=nested(borrowing)),
    }
    return {name: (f"A camera's stream: {name.replace('-', ' ')}.", data) for name, data in cases.items()}


def unknown():
    data = file(depths=nested((999, b"?")))
    return Vector("camera-array-of-an-unknown-coder", "Depths in an unknown coder.", data, "unsupported")
