"""Train the codec's models on a folder of voxelised colour PLY files, and install them in the package.

python -m training FOLDER [--effort fast] [--part octree]
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import torch

from pcac_plugin.model.efforts import LEARNED_EFFORTS
from pcac_plugin.numerics.networks.tuning import Tuning
from training import color, crops, multiscale, octree, store

CROP_POINTS = 20_000
PARTS = {"octree": octree, "color": color, "multiscale": multiscale}
_FIRST_ROUNDS = ((10, 200), (40, 400), (100, 1000))
RECIPES = {
    "fast": {
        "octree": octree.Recipe((32,), node_reach=1.5, child_reach=1.0, nodes=4_000_000, steps=6000),
        "color": color.Recipe(((32,),) * 3, ((30, 500), (100, 1000), (700, 8000)), Tuning(1, 4, 48)),
        "multiscale": multiscale.Recipe(
            (32,), (32,), (), 2, 0, 1, False, (*_FIRST_ROUNDS, *[(160, 2500)] * 4, (120, 0)), Tuning(1, 4, 48)
        ),
    },
    "default": {
        "octree": octree.Recipe((64, 32, 32), node_reach=1.8, child_reach=1.8, nodes=8_000_000, steps=8000),
        "color": color.Recipe(
            ((128, 32), (64, 32), (64, 32)), ((30, 500), (100, 1000), (1000, 14_000)), Tuning(2, 3, 48)
        ),
        "multiscale": multiscale.Recipe(
            (64, 32),
            (32, 32),
            ((32,),),
            4,
            2,
            2,
            True,
            (*_FIRST_ROUNDS, *[(220, 4000)] * 11, (120, 0)),
            Tuning(2, 2, 32),
        ),
    },
    "best": {
        "octree": octree.Recipe(
            (128, 128, 96, 64),
            node_reach=3.5,
            child_reach=2.5,
            nodes=30_000_000,
            steps=30_000,
            learning_shift=13,
            priors=(16, 8),
            tuning=Tuning(3, 1, 48),
        ),
        "color": color.Recipe(
            ((256, 128, 96), (192, 96, 64), (128, 96, 64)),
            rounds=((30, 500), (150, 2000), (1000, 16_000), (1000, 24_000)),
            tuning=Tuning(4, 1, 36),
        ),
        "multiscale": multiscale.Recipe(
            (160, 96),
            (64, 64),
            ((64, 64), (64, 32)),
            4,
            3,
            3,
            True,
            (*_FIRST_ROUNDS, *[(160, 2500)] * 10, (120, 0)),
            Tuning(3, 1, 14),
        ),
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", choices=LEARNED_EFFORTS, action="append", help="default: all")
    parser.add_argument("--part", choices=PARTS, action="append", help="default: all; the others keep their weights")
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # the networks are too small to gain from more
    clouds = crops.load(arguments.folder)
    for effort in arguments.effort or LEARNED_EFFORTS:
        for part in arguments.part or PARTS:
            print(f"{effort}: {part}", flush=True)
            torch.manual_seed(0)
            random = np.random.default_rng(0)
            arrays = PARTS[part].train(RECIPES[effort][part], crops.crops(clouds, random, CROP_POINTS), random)
            print(f"{effort} is now model {store.install(effort, part, arrays)}", flush=True)


if __name__ == "__main__":
    main()
