"""A few steps of each training recipe give weights that the coders run, and that beat untrained ones."""

import numpy as np
import pytest
from painted import painted_surface

from pcac_plugin.coders import learned_color, multiscale
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.container.header import LossyColor
from pcac_plugin.numerics.networks import models

pytest.importorskip("skimage")
torch = pytest.importorskip("torch")

import training.color  # noqa: E402
import training.crops  # noqa: E402
import training.multiscale  # noqa: E402
import training.octree  # noqa: E402

CLOUD = painted_surface(96)
POINTS, RGB = CLOUD.positions - CLOUD.positions.min(axis=0), CLOUD.attributes["colors"]
PARTS = {
    "octree": (
        lambda steps: training.octree.Recipe((32, 32), 1.8, 1.0, 80_000, steps),
        lambda model: octree.encode(np.unique(POINTS, axis=0).astype(np.int32), model),
    ),
    "color": (
        lambda steps: training.color.Recipe(((32,),) * 3, ((12, steps),) * 3),
        lambda model: learned_color.encode(POINTS, RGB, model),
    ),
    "multiscale": (
        lambda steps: training.multiscale.Recipe((32,), (32,), ((32,),), 2, 0, 1, False, (*[(8, steps)] * 3, (4, 0))),
        lambda model: multiscale.encode(POINTS, RGB.astype(np.float32), LossyColor("multiscale", 16, 2), model)[0],
    ),
}


@pytest.mark.parametrize("part", PARTS)
def test_training_makes_streams_smaller(part, monkeypatch):
    recipe, encode = PARTS[part]
    trained = {}
    monkeypatch.setattr(models, "load", trained.__getitem__)
    for steps in (2, 120):
        torch.manual_seed(0)
        random = np.random.default_rng(0)
        crops = training.crops.crops([(POINTS, RGB)], random, 4000)
        trained[f"{part} {steps}"] = getattr(training, part).train(recipe(steps), crops, random)
    untrained, better = (len(encode(name)) for name in trained)
    assert better < 0.95 * untrained
