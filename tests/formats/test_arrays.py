import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pcac_plugin import formats
from pcac_plugin.model.errors import PcacError

TABLE = np.random.default_rng(3).normal(size=(24, 4)).astype(np.float32)
RECORDS = np.zeros(24, [("t", "u8"), ("X", "f4"), ("Y", "f4"), ("Z", "f4"), ("bins", "i2", 2)])
RECORDS["X"], RECORDS["Y"], RECORDS["Z"], RECORDS["bins"] = *TABLE.T[:3], [1, 2]


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(*unnamed, **arrays):
    np.savez_compressed(file := io.BytesIO(), *unnamed, **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("array", "attributes"),
    [
        (TABLE[:, :3], []),
        (TABLE, ["intensity"]),
        (np.asfortranarray(TABLE), ["intensity"]),
        (TABLE.astype(">f8"), ["intensity"]),
        (TABLE[:, :3].reshape(4, 6, 3), []),
        (RECORDS, ["t", "bins"]),
    ],
)
def test_an_array_comes_back_as_it_came(array, attributes, save):
    path = save(npy(array), ".npy")
    cloud = formats.read(path)
    assert_array_equal(cloud.positions, TABLE[:, :3])
    assert list(cloud.attributes) == attributes
    assert_array_equal(np.vstack([batch.positions for batch in formats.read_batches(path, 5)]), cloud.positions)
    back = np.load(save(cloud, ".npy"))
    assert back.dtype == array.dtype.newbyteorder("<")
    assert_array_equal(back, array)


@pytest.mark.parametrize("content", [(npy(TABLE), ".npy"), (npz(TABLE), ".npz"), (npz(points=TABLE, id=7), ".npz")])
def test_columns_can_be_named(content, save):
    cloud = formats.read(save(*content), "speed,x,y,z")
    assert_array_equal(cloud.positions, TABLE[:, 1:])
    assert_array_equal(cloud.attributes["speed"], TABLE[:, 0])


@pytest.mark.parametrize("positions", [{"points": TABLE[:, :3]}, dict(zip("xyz", TABLE.T, strict=False))])
def test_a_dictionary_comes_back_as_it_came(positions, save):
    arrays = positions | {"colors": np.arange(72).reshape(24, 3), "pose": np.eye(4), "scene": np.array("kitchen")}
    cloud = formats.read(save(npz(**arrays), ".npz"))
    assert_array_equal(cloud.positions, TABLE[:, :3])
    assert (list(cloud.attributes), cloud.metadata["scene"]) == (["colors"], "kitchen")
    with np.load(save(cloud, ".npz")) as back:
        assert set(back) == set(arrays)
        for name, values in arrays.items():
            assert_array_equal(back[name], values, strict=True)


@pytest.mark.parametrize(
    ("content", "suffix", "cause"),
    [
        (npy(np.array([{"x": 1}])), ".npy", "pickled"),
        (npz(positions=TABLE[:, :3], meta=np.array({"a": 1})), ".npz", "pickled"),
        (npy(TABLE[:, 0]), ".npy", r"shape \(24,\)"),
        (npy(np.zeros((3, 500))), ".npy", "transpose"),
        (npy(TABLE) * 2, ".npy", "bytes follow"),
        (npz(a=TABLE, b=TABLE), ".npz", "no array is named 'positions'"),
    ],
    ids=range(6),
)
def test_what_is_no_cloud_is_refused(content, suffix, cause, save):
    with pytest.raises(PcacError, match=cause):
        formats.read(save(content, suffix))
