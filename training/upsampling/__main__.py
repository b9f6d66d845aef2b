"""Train the network of lossy geometry, and install it in the package.

python -m training.upsampling FOLDER[=SHARE]... [--steps N] [--scenes N]

Each folder holds meshes or voxel clouds as PLY files, and gives its share of the scenes.
"""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch

import pcac_plugin as pcac
from pcac_plugin.coders.upsampling.coder import MODEL
from training import store
from training.upsampling.examples import Scene, groups
from training.upsampling.fitting import train
from training.upsampling.scenes import Source, scenes

_SIDE = 256  # of a scene, in voxels


def sources_in(argument: str) -> list[Source]:
    folder, _, share = argument.partition("=")
    clouds = [pcac.read(path) for path in sorted(Path(folder).glob("*.ply"))]
    faces = [cloud.metadata.get("elements", {}).get("face", {}).get("vertex_indices") for cloud in clouds]
    return [
        Source(cloud.positions, triangles, float(share or 1) / len(clouds))
        for cloud, triangles in zip(clouds, faces, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--scenes", type=int, default=64)
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    torch.manual_seed(0)
    sources = [source for folder in arguments.folders for source in sources_in(folder)]
    cubes = itertools.islice(scenes(sources, _SIDE, random), arguments.scenes)
    arrays = train(groups([Scene(voxels, _SIDE) for voxels in cubes], random), arguments.steps)
    print(f"upsampling is now model {store.install(MODEL, arrays)}")


if __name__ == "__main__":
    main()
