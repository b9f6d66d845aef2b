"""`precision=` and the steps of `q={...}` move a value by at most half a step."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays
from lossless.exactness import assert_same_bits, walk

import pcac_plugin as pcac
from pcac_plugin.pipeline.rounding import round_to_step

STEPS = st.sampled_from([1e-9, 0.001, 0.003, 0.25, 1, 2, 2.5, 7, 1000, 1e30])


@given(arrays.arrays(st.sampled_from(["i1", "u1", ">i2", "u4", "i8", "u8"]), 20), STEPS)
def test_integers_move_by_at_most_half_a_step(values, step):
    rounded = round_to_step(values, step)
    assert rounded.dtype == values.dtype
    assert all(2 * abs(a - b) <= step for a, b in zip(rounded.tolist(), values.tolist(), strict=True))


@given(arrays.arrays(st.sampled_from(["f2", "f4", ">f4", "f8"]), 20), STEPS)
def test_floats_move_by_at_most_half_a_step_and_their_own_rounding(values, step):
    rounded, finite = round_to_step(values, step), np.isfinite(values)
    assert_same_bits(rounded[~finite], values[~finite])
    limits = np.finfo(values.dtype)
    for a, b in zip(rounded[finite].tolist(), values[finite].tolist(), strict=True):
        own = max(abs(a), abs(b)) * float(limits.eps) * 2 + float(limits.smallest_subnormal)
        assert abs(Fraction(a) - Fraction(b)) <= step / 2 + own


def test_tiles_agree_on_a_grid_anchored_at_zero():
    positions = np.random.default_rng(0).normal(size=(400, 3)) + 1000
    whole, tile = (pcac.decode(pcac.encode(pcac.Cloud(each), precision=0.001)) for each in (positions, positions[300:]))
    assert_same_bits(tile.positions, whole.positions[300:])
    assert_same_bits(whole.positions, np.rint(positions * 1000) / 1000)


@pytest.mark.parametrize("step", [0.001, 0.0037])
def test_rounded_values_cost_what_their_integers_do(step):
    integers = walk(4000, 4)
    values = (integers + np.random.default_rng(0).uniform(-0.4, 0.4, integers.shape)) * step
    exact = pcac.encode(pcac.Cloud(integers[:, :3], {"range": integers[:, 3]}))
    rounded = pcac.encode(pcac.Cloud(values[:, :3], {"range": values[:, 3]}), precision=step, q={"range": step})
    assert len(rounded) < len(exact) + 80


def test_a_step_for_an_attribute_that_is_not_there():
    with pytest.raises(ValueError, match="intensity"):
        pcac.encode(pcac.Cloud(walk(10)), q={"intensity": 4})
