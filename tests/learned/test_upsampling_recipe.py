"""The recipe of lossy geometry learns, and the codec's integers compute the network that it trained."""

import itertools

import numpy as np
import pytest
from painted import painted_ball
from scipy.spatial import ConvexHull

from pcac_plugin.coders.upsampling import network
from pcac_plugin.coders.upsampling.filling import Filling
from pcac_plugin.coders.upsampling.grid import CellGrid
from pcac_plugin.coders.upsampling.keys import distinct, to_keys
from pcac_plugin.numerics.networks import models

pytest.importorskip("torch")

from training.upsampling.examples import examples
from training.upsampling.fitting import train
from training.upsampling.scenes import Source


def test_a_few_steps_of_training_restore_more_voxels(monkeypatch):
    ball, grid = painted_ball(12).positions.astype(np.int64), CellGrid(700)
    sources = [Source(ball, ConvexHull(ball).simplices, 1), Source(ball, None, 3)]
    filling = Filling(distinct(to_keys(grid.cells_of(ball))), grid, ball.max(axis=0))

    def share_restored(steps):
        arrays = train(examples(sources, 20, "cpu"), itertools.repeat(0.0, steps), "cpu")
        monkeypatch.setattr(models, "load", lambda name: arrays)
        voxels = filling.voxels(len(ball), network.load_ensemble(f"after {steps}".encode(), mirrors=0b10000001))
        return np.isin(voxels, to_keys(ball)).mean()

    assert share_restored(50) > share_restored(0) + 0.1
