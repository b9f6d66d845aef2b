"""Fuzzing the parts of prediction, each against the reference decoder."""

import contextlib
import os
import random

import numpy as np
import pytest
from conformance import crafting as c
from conformance.mutation import mutated
from reference_decoder import difference, errors, models, motion, octree as reference_octree

import pcac_plugin as pcac
from pcac_plugin.coders.difference import Restorer, subtract
from pcac_plugin.coders.motion.prediction import Motion
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.container.header import Field
from pcac_plugin.numerics.networks.models import model_for

pytestmark = pytest.mark.filterwarnings("error")
SCALE = int(os.environ.get("FUZZ_CASES", 500)) / 500


def outcome(decode):
    with contextlib.suppress(pcac.PcacError, errors.Rejected):
        return [None if array is None else array.astype(array.dtype.kind + "8").tobytes() for array in decode()]


def compare(cases, package, reference):
    """Returns how many of the cases decoded."""
    outcomes = [(outcome(lambda at=at: package(at)), outcome(lambda at=at: reference(at))) for at in range(cases)]
    assert [at for at, (one, other) in enumerate(outcomes) if one != other] == []
    return sum(one is not None for one, _ in outcomes)


def motion_case(number):
    rng, chance = random.Random(number), np.random.default_rng(number)
    side, spacing = rng.choice([5, 20, 90]), rng.choice([1, 0.25, 3])
    positions = (chance.random((2, 60, 3)) * side * spacing).astype(rng.choice(["f4", "f8", "i2"]))
    if positions.dtype.kind == "f":
        positions[:, :2] = [[np.nan], [-np.inf]]
    colors = (chance.random((60, rng.choice([2, 3, 3, 4]))) * 300).astype(rng.choice(["u2", "f4"]))
    previous = pcac.Cloud(positions[0], {"colors": colors}, color_range=rng.choice([255, 1023]))
    box = c.real(spacing, *chance.integers(-9, 9, 3).tolist()) + c.uint(*[rng.choice([side, 0])] * 3)
    reach = rng.choice([2, 30, 30000])
    residuals = c.stream(c.columns(*[c.plain(-reach, reach.bit_length() + 1)] * 3), c.noise(number))
    data = bytes([rng.choice([1, 2, 3, 3])]) + box + bytes([rng.randint(5, 7), rng.randint(1, 16)]) + residuals
    return mutated(data[:40], rng) + data[40:] if number % 2 else data, previous, positions[1]


def test_motion():
    def package(number):
        data, previous, positions = motion_case(number)
        moved = Motion.parse(data, previous, 512)
        return [*(in_order(moved.forecast(origin)) for origin in (None, [7.5, 0, -3])), moved.color_offsets(positions)]

    def reference(number):
        data, previous, positions = motion_case(number)
        moved = motion.Motion(data, 512, previous.positions, previous.attributes["colors"], previous.color_range)
        return [*(in_order(moved.forecast(origin)) for origin in (None, [7.5, 0, -3])), moved.offsets(positions)]

    def in_order(voxels):
        return None if voxels is None else voxels[np.lexsort(voxels.T)]

    assert compare(int(60 * SCALE), package, reference) > 25


def test_an_octree_with_any_forecast():
    model = model_for("default")

    def case(number):
        rng, chance = random.Random(number), np.random.default_rng(number)
        voxels = np.unique(chance.integers(0, rng.choice([2, 5, 9]), (40, 3)), axis=0)
        forecast = (voxels + chance.integers(-1, 2, voxels.shape) * rng.choice([0, 1, 9]))[: rng.choice([0, 1, 40, 40])]
        data = octree.encode(voxels, model, forecast)
        assert np.array_equal(octree.decode(data, len(voxels), model, forecast), voxels)
        return mutated(data, rng) if number % 3 == 0 else data, len(voxels), forecast

    def package(number):
        data, count, forecast = case(number)
        return [octree.decode(data, count, model, forecast)]

    def reference(number):
        data, count, forecast = case(number)
        return [reference_octree.decode(data, count, models.load(model, models.PUBLISHED), forecast)]

    assert compare(int(24 * SCALE), package, reference) >= 16


def test_differences():
    def case(number):
        rng, chance = random.Random(number), np.random.default_rng(number)
        dtype = np.dtype(rng.choice(["f2", "f4", "f8", "f8", "u1", "i8"]))
        before = (chance.integers(1, 100, (50, 2)) * rng.choice([1, 0.1, np.pi, np.float32(0.01)])).astype(dtype)
        before.view(np.uint8)[5] = chance.integers(0, 256, 2 * dtype.itemsize)
        values = before[3:43].copy()
        values.view(np.uint8)[9] = chance.integers(0, 256, 2 * dtype.itemsize)
        integers, data = subtract(values, before, 3, 0) or (np.arange(80).reshape(40, 2), b"\3\0")
        return mutated(data, rng) if number % 2 else data, before, integers

    def package(number):
        data, before, integers = case(number)
        restorer = Restorer(data, Field("values", before.dtype.str, (2,)), before, 40)
        return [restorer.restore(integers.astype(restorer.coded_field.dtype)).view(np.uint8)]

    def reference(number):
        data, before, integers = case(number)
        found = difference.Difference(data, (40, 2), before.dtype, before)
        return [found.restore(integers.astype(found.coded_type)).view(np.uint8)]

    assert compare(int(400 * SCALE), package, reference) > 200
