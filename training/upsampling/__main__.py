"""Train the network of lossy geometry, and install it in the package.

python -m training.upsampling FOLDER[=SHARE]... [--steps N] [--side VOXELS]

Each folder holds meshes or voxel clouds as PLY files, and gives its share of the scenes.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import torch

import pcac_plugin as pcac
from pcac_plugin.coders.upsampling.coder import MODEL
from training import store
from training.upsampling.examples import examples
from training.upsampling.fitting import train
from training.upsampling.scenes import Source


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
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--side", type=int, default=120, help="of a scene; a GPU can take 640")
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    sources = [source for folder in arguments.folders for source in sources_in(folder)]
    arrays = train(examples(sources, arguments.side, device), np.arange(arguments.steps) / arguments.steps, device)
    print(f"upsampling is now model {store.install(MODEL, 'upsampling', arrays)}")


if __name__ == "__main__":
    main()
