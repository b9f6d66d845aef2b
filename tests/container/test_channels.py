"""Scanners whose points take turns get a chunk each."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pcac_plugin as pcac
from pcac_plugin.pipeline import channels, chunking


def two_scanners(count=9000, seed=0):
    """They take turns at random, each along a smooth line of its own."""
    eye = np.random.default_rng(seed).integers(0, 2, count).astype(np.uint8)
    turn = np.where(eye, np.cumsum(eye), np.cumsum(1 - eye)) / 500
    positions = np.column_stack([20 * np.cos(turn) + 50 * eye, 20 * np.sin(turn), turn + 9 * eye]).round(3)
    return pcac.Cloud(positions, {"eye": eye})


def test_they_are_smaller_apart_and_come_back_in_order(monkeypatch):
    cloud = two_scanners()
    data = pcac.encode(cloud)
    assert pcac.info(io.BytesIO(data)).chunks == 2 and pcac.compare(pcac.decode(data), cloud).identical
    left = pcac.decode(data, bounds=([-30, -30, -99], [25, 30, 99]))
    assert_array_equal(left.positions, cloud.positions[cloud.attributes["eye"] == 0])
    monkeypatch.setattr(channels, "by_channel", lambda *_: None)
    assert len(data) < 0.7 * len(pcac.encode(cloud))


def test_long_channels_are_cut_into_runs(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_POINTS", 1500)
    cloud = two_scanners()
    cloud.positions[:, 1] += np.arange(9000) / 8
    data = pcac.encode(cloud)
    assert pcac.info(io.BytesIO(data)).chunks == 6 and pcac.compare(pcac.decode(data), cloud).identical


@pytest.mark.parametrize("labels", [np.random.default_rng(1).integers(0, 2, 9000), np.arange(9000)])
def test_labels_that_name_no_scanner_cut_nothing(labels):
    cloud = pcac.Cloud(two_scanners().positions, {"label": labels})
    assert pcac.info(io.BytesIO(pcac.encode(cloud))).chunks == 1
