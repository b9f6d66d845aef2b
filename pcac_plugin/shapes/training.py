"""Training a model from start to finish."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from pcac_plugin.runtime.atomic import replacing
from pcac_plugin.shapes import tasks
from pcac_plugin.shapes.exemplars import as_exemplars
from pcac_plugin.shapes.files import FilePath
from pcac_plugin.shapes.model import Model, best_device
from pcac_plugin.shapes.sampling import POINTS
from pcac_plugin.shapes.trainer import Trainer

# Each task's share of the time. The completer starts from nothing, where a tree model starts from its encoder.
_TREE_SHARES = {"shapes": 0.64, "completion": 0.18, "images": 0.18}
_ATTENTION_SHARES = {"shapes": 0.18, "completion": 0.82}

_HASHED_EVERY = 64  # points; enough to tell whether a checkpoint is of the same shapes


def train(
    shapes: np.ndarray,
    output: FilePath,
    *,
    minutes: float = 10,
    size: str = "small",
    width: int = 512,
    rotate: bool = False,
    seed: int = 0,
    kinds: Sequence[str] | None = None,
    upright: np.ndarray | None = None,
    progress: bool = False,
    clock: Callable[[], float] = time.monotonic,
) -> dict[str, list[float]]:
    """Train on shapes from `to_shape` or `collect`, write the weights, and return each task's Chamfer distances.

    An interrupted run leaves `checkpoint_of(output)`, from which the same call carries on.
    shapes: (N, 2048, 3) points in the unit ball. With more points, in random order, each step draws 2,048 afresh.
    rotate: turn each shape about z at random.
    kinds: a name for each shape. The "attention" size learns to find shapes of the same name alike.
    upright: shapes that all face one way, for the image encoder or the exemplars, if `shapes` do not.
    """
    if shapes.ndim != 3 or len(shapes) < 2 or shapes.shape[1] < POINTS or shapes.shape[2] != 3:
        raise ValueError(f"training needs two or more shapes as an (N, {POINTS}, 3) array, not {shapes.shape}")
    if kinds is not None and len(kinds) != len(shapes):
        raise ValueError(f"there are {len(kinds)} kinds for {len(shapes)} shapes")
    if not 0 < minutes < np.inf:
        raise ValueError(f"minutes must be a positive number, not {minutes}")
    data = hashlib.sha256(shapes[:, ::_HASHED_EVERY].tobytes()).hexdigest()[:8]
    recipe = f"{len(shapes)} shapes with hash {data}, {minutes:g} minutes, {size=}, {width=}, {rotate=}, {seed=}"
    shares = _ATTENTION_SHARES if size == "attention" else _TREE_SHARES
    seconds = {task: 60 * minutes * share for task, share in shares.items()}
    checkpoint, device = checkpoint_of(output), best_device()
    examples = tasks.Examples.of(shapes, device, kinds, rotate=rotate)
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        model = Model(size, width).to(device)
        trainer = Trainer(model, seed=seed, checkpoint=checkpoint, recipe=recipe, clock=clock, progress=progress)
        tasks.learn_shapes(trainer, model, examples, seconds["shapes"])
        tasks.learn_completion(trainer, model, examples, seconds["completion"])
        if size == "attention":
            clouds = np.random.default_rng(seed).permutation(shapes) if upright is None else upright
            model.exemplars = torch.from_numpy(as_exemplars(clouds))
        if "images" in seconds:
            facing_one_way = tasks.Examples.of(shapes if upright is None else upright, device)
            tasks.learn_images(trainer, model, facing_one_way, seconds["images"])
    with replacing(output) as file:
        file.write(model.serialize())
    checkpoint.unlink(missing_ok=True)
    return {task: history.distances for task, history in trainer.histories.items()}


def checkpoint_of(output: FilePath) -> Path:
    return Path(f"{os.fspath(output)}.checkpoint")
