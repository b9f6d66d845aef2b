"""The recipe of lossy geometry learns, and the codec's integers compute the network that it trained."""

import numpy as np
import pytest
from painted import painted_ball
from scipy.spatial import ConvexHull

from pcac_plugin.coders.upsampling.filling import Filling
from pcac_plugin.coders.upsampling.grid import CellGrid
from pcac_plugin.coders.upsampling.keys import distinct, to_keys
from pcac_plugin.coders.upsampling.network import load_upsampler
from pcac_plugin.numerics.networks import models

pytest.importorskip("torch")

from training.upsampling import examples, fitting
from training.upsampling.scenes import Source, scenes


def test_a_few_steps_of_training_restore_more_voxels(monkeypatch):
    ball, grid, random = painted_ball(20).positions.astype(np.int64), CellGrid(700), np.random.default_rng(0)
    cubes = scenes([Source(ball, ConvexHull(ball).simplices, 1), Source(ball, None, 1)], 60, random)
    groups = examples.groups([examples.Scene(next(cubes), 60) for _ in range(4)], random)
    monkeypatch.setattr(fitting, "_GROUPS_TO_WHITEN", 20)
    monkeypatch.setattr(fitting, "_GROUPS_A_STEP", 2)

    def share_restored(steps):
        arrays = fitting.train(groups, steps)
        monkeypatch.setattr(models, "load", lambda name: arrays)
        upsampler = load_upsampler.__wrapped__(b"")
        filling = Filling(distinct(to_keys(grid.cells_of(ball))), grid, ball.max(axis=0), upsampler)
        return np.isin(filling.voxels(len(ball)), to_keys(ball)).mean()

    assert share_restored(60) > share_restored(0) + 0.1
