"""Plain arrays in and out."""

import numpy as np
import pytest

import pcac_plugin as pcac

SWEEP = np.random.default_rng(0).random((50, 4), np.float32)


def round_trip(points):
    return pcac.decode(pcac.encode(points))


def test_an_array_of_positions():
    assert np.array_equal(round_trip(SWEEP[:, :3]).positions, SWEEP[:, :3])


def test_a_dictionary():
    cloud = round_trip({"positions": SWEEP[:, :3], "intensity": SWEEP[:, 3]})
    assert cloud.to_array().tobytes() == cloud.to_array("x", "y", "z", "intensity").tobytes() == SWEEP.tobytes()
    assert np.array_equal(cloud.to_array("intensity", "z"), SWEEP[:, [3, 2]])


def test_a_structured_array():
    records = np.zeros(50, [*((name, "f4") for name in "XYZ"), *((name, "u1") for name in "rgb"), ("ring", ">u2")])
    for at, name in enumerate(records.dtype.names):
        records[name] = np.arange(50) + at
    cloud = round_trip(records)
    assert {name: values.dtype.str for name, values in cloud.attributes.items()} == {"colors": "|u1", "ring": ">u2"}
    assert np.array_equal(cloud.to_array(), np.arange(50)[:, None] + np.arange(7))


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (SWEEP, "name them"),
        ({"a": SWEEP}, "must be named"),
        ({"x": SWEEP[:, 0], "y": SWEEP[:, 1], "z": np.arange(50)}, "one dtype"),
    ],
)
def test_what_is_unclear_is_refused(points, cause):
    with pytest.raises(ValueError, match=cause):
        pcac.encode(points)


def test_one_array_changes_no_value_unasked():
    cloud = pcac.Cloud(SWEEP[:, :3], {"stamp": np.arange(50) + 2**60, "ring": np.arange(50, dtype="i4")})
    assert cloud.to_array("positions", "ring").dtype == np.float64
    assert cloud.to_array(dtype="f4").shape == (50, 5)
    for fields, cause in (((), "would round"), (("rign",), "no field 'rign'")):
        with pytest.raises(ValueError, match=cause):
            cloud.to_array(*fields)
