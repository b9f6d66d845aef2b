"""E57, PTX and sweeps."""

import numpy as np
import pye57
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pye57 import libe57

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, DataLossError

QUARTER_TURN = {"w": 0.5**0.5, "x": 0.0, "y": 0.0, "z": 0.5**0.5}


def structure(image, values):
    node = libe57.StructureNode(image)
    for name, value in values.items():
        node.set(name, structure(image, value) if isinstance(value, dict) else libe57.FloatNode(image, value))
    return node


def add_scan(file, columns, header):
    """pye57's own writer would narrow the fields."""
    image = file.image_file
    prototype, buffers = libe57.StructureNode(image), libe57.VectorSourceDestBuffer()
    arrays = {name: np.array(values, "d" if isinstance(values[0], float) else "q") for name, values in columns.items()}
    for name, values in columns.items():
        low, high = min(values), max(values)
        is_float = isinstance(low, float)
        prototype.set(name, libe57.FloatNode(image, 0.0) if is_float else libe57.IntegerNode(image, low, low, high))
    scan = structure(image, header)
    points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
    scan.set("points", points)
    file.data3d.append(scan)
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(image, name, array, len(array), True, True))
    writer = points.writer(buffers)
    writer.write(len(array))
    writer.close()


@pytest.fixture
def e57_path(tmp_path):
    with pye57.E57(str(tmp_path / "scans.e57"), "w") as file:
        first = {"cartesianX": [1.000000001, 0.0], "cartesianY": [2.0, 0.0], "cartesianZ": [3.0, 0.0]}
        first |= {"cartesianInvalidState": [0, 2], "rowIndex": [-5, 2**40], "intensity": [0.1, 0.2]}
        first |= {f"color{name}": [1000, 65535] for name in ("Red", "Green", "Blue")}
        add_scan(file, first, {"pose": {"rotation": QUARTER_TURN, "translation": {"x": 5e6, "y": 0.0, "z": 0.0}}})
        second = {"sphericalRange": [2.0], "sphericalAzimuth": [np.pi / 2], "sphericalElevation": [0.0]}
        second |= {f"color{name}": [255] for name in ("Red", "Green", "Blue")}
        add_scan(file, second, {"colorLimits": {"colorRedMaximum": 255.0}})
    return tmp_path / "scans.e57"


def test_e57_scans_are_placed_and_keep_their_width(e57_path):
    cloud = formats.read(e57_path)
    assert_allclose(cloud.positions, [[5e6 - 2, 1.000000001, 3], [np.nan] * 3, [0, 2, 0]], 1e-14, 1e-14)
    assert cloud.attributes["scan"].tolist() == [0, 0, 1]
    assert cloud.attributes["row_index"].tolist() == [-5, 2**40, 0]
    assert cloud.attributes["intensity"].tolist() == [0.1, 0.2, 0]
    assert (cloud.attributes["colors"][:, 0].tolist(), cloud.full_color()) == ([1000, 65535, 65535], 65535)
    assert cloud.metadata["e57"]["data3D"][0]["pose"]["rotation"] == QUARTER_TURN


def test_a_cut_e57_raises_and_is_left_alone(e57_path, save):
    path = save(e57_path.read_bytes()[:-1024], ".e57")
    with pytest.raises(CorruptError):
        formats.read(path)
    assert path.exists()


def test_ptx_scans_are_placed(save):
    frame = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n"
    turned = f"2\n1\n{frame}0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n1 2 3 0.25 9 8 7\n0 0 0 0.5 0 0 0\n"
    plain = f"1\n1\n{frame}1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n4 5 6 0.75\n"
    cloud = formats.read(save(turned + plain, ".ptx"))
    assert_array_equal(cloud.positions, [[8, 21, 33], [np.nan] * 3, [4, 5, 6]])
    assert cloud.attributes["colors"].tolist() == [[9, 8, 7], [0, 0, 0], [0, 0, 0]]
    assert cloud.attributes["scan"].tolist() == [0, 0, 1]
    assert formats.read(save(turned, ".ptx")).metadata["grid"] == [1, 2]
    with pytest.raises(CorruptError, match="1 of 2 scan 1 rows"):
        formats.read(save(turned.removesuffix("0 0 0 0.5 0 0 0\n"), ".ptx"))


def sweep(rng, width):
    return (rng.uniform(-1, 1, (600, width)) * [40, 40, 2, 0.3, 500, 0.01][:width]).astype("<f4")


def test_sweep_columns(rng, save):
    data = sweep(rng, 6).tobytes()
    cloud = formats.read(save(data, ".bin"), ["x", "y", "z", "intensity", "speed", "time"])
    assert list(cloud.attributes) == ["intensity", "speed", "time"]
    assert save(cloud, ".bin").read_bytes() == data
    with pytest.raises(CorruptError, match="columns=6"):
        formats.read(save(data, ".bin"))
    with pytest.raises(CorruptError, match="not whole rows of 4"):
        formats.read(save(sweep(rng, 4).tobytes()[:-4], ".bin"))


def test_a_sweep_holds_only_its_columns(rng, save, through):
    with pytest.raises(DataLossError, match="--drop ring"):
        save(formats.read(save(sweep(rng, 5).tobytes(), ".pcd.bin")), ".bin")
    with pytest.raises(DataLossError, match="--drop rounding"):
        save(Cloud([[0.1, 0, 0]]), ".bin")
    assert through(Cloud([[1, 2, 3]]), ".bin").attributes["intensity"].tolist() == [0]
