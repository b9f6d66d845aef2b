"""Voxelise the scans of sources.py into a subfolder for each kind, and gather the photographs.

python -m training.data SOURCES FOLDER
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import pcac_plugin as pcac
from training.crops import PHOTOGRAPHS_FOLDER, voxelize
from training.data.readers import read_points
from training.data.sources import PHOTOGRAPHS, SCAN_SETS

_LONGEST_SIDE = 1024  # of a photograph; shrinking it also hides the traces of its JPEG coding


def files_of(sources: Path, pattern: str) -> list[Path]:
    if not (files := sorted(sources.glob(pattern))):
        raise SystemExit(f"{sources} has no {pattern}")
    return files


def write_scans(sources: Path, folder: Path) -> None:
    done = set()
    for kind, pattern, wanted in SCAN_SETS:
        for path in (path for path in files_of(sources, pattern) if path not in done):
            done.add(path)
            voxels, colors = voxelize(*read_points(path, wanted, np.random.default_rng(0)))
            name = path.parent.name if path.stem in ("model", "textured", "scene") else path.stem
            (folder / kind).mkdir(parents=True, exist_ok=True)
            cloud = pcac.Cloud(voxels.astype(np.float32), {"colors": np.rint(colors).astype(np.uint8)})
            pcac.write(folder / kind / f"{name}.ply", cloud)
            print(f"{kind}/{name}: {len(cloud):,} voxels", flush=True)


def write_photographs(sources: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in (path for pattern in PHOTOGRAPHS for path in files_of(sources, pattern)):
        image = Image.open(path).convert("RGB")
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
        image.save(folder / f"{path.parent.name}-{path.stem}.png", compress_level=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write_scans(arguments.sources, arguments.folder)
    write_photographs(arguments.sources, arguments.folder / PHOTOGRAPHS_FOLDER)


if __name__ == "__main__":
    main()
