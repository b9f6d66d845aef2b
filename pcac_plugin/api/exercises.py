"""Small round trips that between them call every kernel. `warm` runs each in a process: `python -m` with its name.

tests/test_warm.py fails if a kernel is left out, or if any input gives one argument types that these do not.
"""

from __future__ import annotations

import io
import sys
from typing import Any

import numpy as np

from pcac_plugin.api.files import decode, encode, open_frames
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.splats import SHAPES, Splats
from pcac_plugin.runtime import lazy

_SIDE = 72  # its square is enough points for the encoder to try everything that it does on large clouds


def _surface() -> Cloud:
    """A wavy sheet of coloured voxels, in raster order."""
    x, y = np.indices((_SIDE, _SIDE)).reshape(2, -1)
    z = np.rint(9 + 8 * np.sin(x / 9 + y / 14))
    colors = np.column_stack([x, y, z]) * 3 + np.random.default_rng(0).integers(0, 20, (len(x), 3))
    return Cloud(np.column_stack([x, y, z]), {"colors": colors.astype(np.uint8)})


def _round_trip(cloud: Cloud, **options: Any) -> None:
    decode(encode(cloud, threads=1, **options), threads=1)


def _columns() -> None:
    """A depth image with holes, the same points out of order, and enough of them for the quick pace."""
    random, surface = np.random.default_rng(0), _surface()
    points = surface.positions * 0.25 + random.integers(0, 9, surface.positions.shape) / 256
    pulses = random.integers(1, 4, len(points))
    scan = Cloud(points, {"label": pulses.astype(np.uint8), "height": points[:, 2] * pulses, "time": pulses.cumsum()})
    scan.positions[random.random(len(scan)) < 0.1] = np.nan
    for effort in "default", "best":
        _round_trip(scan, effort=effort)
        _round_trip(scan.take(random.permutation(len(scan))), effort=effort)
    _round_trip(scan.take(np.arange(2 * len(scan)) % len(scan)), effort="fast")
    _round_trip(Cloud(points, metadata={"position_grid": {"scale": [1 / 256] * 3, "offset": [0] * 3}}))


def _voxels() -> None:
    _round_trip(_surface())


def _multiscale() -> None:
    _round_trip(_surface(), q=16, effort="best")


def _splats() -> None:
    """Their harmonics come from a palette."""
    random = np.random.default_rng(0)
    attributes = {name: random.standard_normal((99, *shapes[0])) for name, shapes in SHAPES.items()}
    attributes["f_rest"] = random.standard_normal((9, 3, 3)).repeat(11, axis=0)
    cloud = Cloud(9 * random.standard_normal((99, 3)), attributes)
    _round_trip(cloud, splat_q=1)
    splatting = lazy.load("pcac_plugin.numerics.splatting")
    splatting.draw(Splats.of(cloud), splatting.Pinhole(np.zeros(3), np.eye(3), 9.0, 9, 9, 1.0))


def _resampled() -> None:
    _round_trip(Cloud(_surface().positions, {"label": np.zeros(_SIDE**2, np.uint8)}), resample=3)


def _video() -> None:
    with open_frames(io.BytesIO(), "w", key_interval=2, q=16, threads=1) as frames:
        frames.append(_surface())
        frames.append(_surface())


def _paper() -> None:
    _round_trip(_surface(), q=8, profile="paper", r=3)


# The longest first, so that the cores finish together.
EXERCISES = {
    "multiscale": _multiscale,
    "columns": _columns,
    "voxels": _voxels,
    "resampled": _resampled,
    "splats": _splats,
    "paper": _paper,
    "video": _video,
}

if __name__ == "__main__":
    EXERCISES[sys.argv[1]]()
    for error in lazy.load("pcac_plugin.numerics.kernel_cache").write_errors:
        sys.exit(f"{error}; set NUMBA_CACHE_DIR to a folder that can be written")
