"""Training one part of one effort's model, which is what each process does."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import torch

from pcac_plugin.numerics.networks import models
from training import color, crops, multiscale, octree
from training.recipes import FIRST_MODELS, RECIPES

CROP_POINTS = 20_000
PARTS = {"octree": octree, "color": color, "multiscale": multiscale}


def train_part(folder: Path, job: tuple[str, str]) -> dict[str, np.ndarray]:
    (effort, part), started = job, time.process_time()
    torch.set_num_threads(1)  # the networks are too small to gain from more
    torch.manual_seed(0)
    random, start = np.random.default_rng(0), dict(models.load(bytes.fromhex(FIRST_MODELS[effort])))
    arrays = PARTS[part].train(RECIPES[job], start, crops.crops(crops.load(folder), random, CROP_POINTS), random)
    print(f"{effort}: {part} took {(time.process_time() - started) / 60:.1f} minutes", flush=True)
    return arrays
