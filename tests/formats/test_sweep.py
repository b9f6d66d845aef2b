import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, DataLossError


def sweep(rng, width):
    return (rng.uniform(-1, 1, (600, width)) * [40, 40, 2, 0.3, 500, 0.01][:width]).astype("<f4")


def test_columns(rng, save):
    data = sweep(rng, 6).tobytes()
    cloud = formats.read(save(data, ".bin"), ["x", "y", "z", "intensity", "speed", "time"])
    assert list(cloud.attributes) == ["intensity", "speed", "time"]
    assert save(cloud, ".bin").read_bytes() == data
    assert list(formats.read(save(data, ".bin"), "x,y,z,_,_,time").attributes) == ["time"]
    with pytest.raises(CorruptError, match="columns=6"):
        formats.read(save(data, ".bin"))
    with pytest.raises(CorruptError, match="not whole rows of 4"):
        formats.read(save(sweep(rng, 4).tobytes()[:-4], ".bin"))


@pytest.mark.parametrize("scale", [1, [40, 40, 2], [6, 4, 2]])
@pytest.mark.parametrize("kind", ["normals", "colors", "fractions"])
def test_the_suggested_columns_give_the_right_values(kind, scale, rng, save):
    positions, values = rng.uniform(-1, 1, (2, 3000, 3))
    values = {
        "normals": values / np.linalg.norm(values, axis=1, keepdims=True),
        "colors": np.rint(np.abs(values) * 255),
        "fractions": np.rint(np.abs(values) * 255) / 255,
    }[kind]
    table = np.c_[positions * scale, values].astype("<f4")
    path = save(table.tobytes(), ".bin")
    with pytest.raises(CorruptError, match="rows of 6, not 4") as caught:
        formats.read(path)
    for columns in (re.search("columns='(.*?)'", str(caught.value))[1], 6):
        cloud = formats.read(path, columns)
        assert_array_equal(cloud.positions, table[:, :3])
        assert_array_equal(cloud.attributes["normals" if kind == "normals" else "colors"], table[:, 3:])


def test_a_sweep_holds_only_its_columns(rng, save, through):
    with pytest.raises(DataLossError, match=r"drop=\['ring'\]"):
        save(formats.read(save(sweep(rng, 5).tobytes(), ".pcd.bin")), ".bin")
    with pytest.raises(DataLossError, match=r"drop=\['rounding'\]"):
        save(Cloud([[0.1, 0, 0]]), ".bin")
    assert through(Cloud([[1, 2, 3]]), ".bin").attributes["intensity"].tolist() == [0]
