"""Write solid volumes in smooth colours, for `benchmarks.voxels`: `python -m benchmarks.solids FOLDER`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

import pcac_plugin as pcac

SIDE = 64


def solids() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Voxels, and their colours from 0 to 1."""
    cube = np.indices((SIDE,) * 3).reshape(3, -1).T
    unit = cube / (SIDE - 1)
    waves = 0.5 + 0.4 * np.sin(unit @ [[9, 2, -4], [3, -7, 5], [-2, 4, 8]])
    in_ball = np.linalg.norm(unit - 0.5, axis=1) <= 0.5
    return {"cube_ramp": (cube, unit), "cube_waves": (cube, waves), "ball_waves": (cube[in_ball], waves[in_ball])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, (voxels, colors) in solids().items():
        cloud = pcac.Cloud(voxels.astype(np.float32), {"colors": np.rint(255 * colors).astype(np.uint8)})
        pcac.write(folder / f"{name}.ply", cloud)


if __name__ == "__main__":
    main()
