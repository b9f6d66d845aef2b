"""Training a model from start to finish."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from pcac_plugin.runtime.atomic import replacing
from pcac_plugin.shapes import stages
from pcac_plugin.shapes.files import FilePath
from pcac_plugin.shapes.model import Model, best_device
from pcac_plugin.shapes.sampling import POINTS
from pcac_plugin.shapes.trainer import Trainer

SHARES = {"shapes": 0.64, "completion": 0.18, "images": 0.18}  # of the training time


def train(
    shapes: np.ndarray,
    output: FilePath,
    *,
    minutes: float = 10,
    size: str = "small",
    width: int = 512,
    rotate: bool = False,
    seed: int = 0,
    upright: np.ndarray | None = None,
    progress: bool = False,
    clock: Callable[[], float] = time.monotonic,
) -> dict[str, list[float]]:
    """Train on (N, 2048, 3) shapes from `to_shape`, write the weights, and return each stage's Chamfer distances.

    An interrupted run leaves `checkpoint_of(output)`, from which the same call carries on.
    rotate: turn each shape about z at random.
    upright: shapes that all face one way, for the image encoder, if `shapes` do not.
    """
    if shapes.shape[1:] != (POINTS, 3) or len(shapes) < 2:
        raise ValueError(f"training needs two or more shapes as an (N, {POINTS}, 3) array, not {shapes.shape}")
    if not 0 < minutes < np.inf:
        raise ValueError(f"minutes must be a positive number, not {minutes}")
    shapes = np.ascontiguousarray(shapes, np.float32)
    checkpoint = checkpoint_of(output)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Model(size, width).to(best_device())
    data = hashlib.sha256(shapes.data).hexdigest()[:8]
    recipe = f"{len(shapes)} shapes with hash {data}, {minutes:g} minutes, {size=}, {width=}, {rotate=}, {seed=}"
    trainer = Trainer(model, seed=seed, checkpoint=checkpoint, recipe=recipe, clock=clock, progress=progress)
    seconds = {stage: 60 * minutes * share for stage, share in SHARES.items()}
    stages.learn_shapes(trainer, model, shapes, seconds["shapes"], rotate=rotate)
    stages.learn_completion(trainer, model, shapes, seconds["completion"], rotate=rotate)
    stages.learn_images(trainer, model, shapes if upright is None else upright, seconds["images"])
    with replacing(output) as file:
        file.write(model.serialize())
    checkpoint.unlink(missing_ok=True)
    return {stage: history.distances for stage, history in trainer.histories.items()}


def checkpoint_of(output: FilePath) -> Path:
    return Path(f"{os.fspath(output)}.checkpoint")
