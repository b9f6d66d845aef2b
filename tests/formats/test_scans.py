"""E57 and PTX."""

import subprocess
import sys

import numpy as np
import pye57
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pye57 import libe57

from pcac_plugin import formats
from pcac_plugin.model.cloud import arrays_of
from pcac_plugin.model.errors import CorruptError

RGB = ["colorRed", "colorGreen", "colorBlue"]
QUARTER_TURN = {"w": 0.5**0.5, "x": 0.0, "y": 0.0, "z": 0.5**0.5}


def structure(image, values):
    node = libe57.StructureNode(image)
    for name, value in values.items():
        node.set(name, structure(image, value) if isinstance(value, dict) else libe57.FloatNode(image, value))
    return node


def add_scan(file, columns, header, ranges=None):
    """pye57's own writer would narrow the fields."""
    image = file.image_file
    prototype, buffers = libe57.StructureNode(image), libe57.VectorSourceDestBuffer()
    arrays = {name: np.array(values, "d" if isinstance(values[0], float) else "q") for name, values in columns.items()}
    for name, values in columns.items():
        low, high = (ranges or {}).get(name, (min(0, *values), max(values)))
        is_float = isinstance(values[0], float)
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


def one_scan(tmp_path, columns, header=None, ranges=None):
    count = len(next(iter(columns.values())))
    if "sphericalRange" not in columns:
        columns = {f"cartesian{axis}": [1.0] * count for axis in "XYZ"} | columns
    with pye57.E57(str(tmp_path / "one.e57"), "w") as file:
        add_scan(file, columns, header or {}, ranges)
    return formats.read(tmp_path / "one.e57")


def color_limits(low, high):
    return {"colorLimits": {f"{name}{end}": at for name in RGB for end, at in (("Minimum", low), ("Maximum", high))}}


@pytest.mark.parametrize(
    ("values", "header", "stored_range", "brightness"),
    [
        ([100, 150, 200], color_limits(100.0, 200.0), (0, 255), [0, 0.5, 1]),
        ([-1.0, 0.0, 1.0], color_limits(-1.0, 1.0), None, [0, 0.5, 1]),
        ([0, 10, 200], {}, (0, 65535), [0, 10 / 65535, 200 / 65535]),
        ([0, 10, 200], {}, (0, 1023), [0, 10 / 1023, 200 / 1023]),
        ([16, 20, 32], {}, (16, 48), [0, 0.125, 0.5]),
        ([0, 51, 255], color_limits(0.0, 1.0), (0, 255), [0, 0.2, 1]),  # limits that the values belie
        ([0, 51, 102], {}, (-(2**63), 2**63 - 1), [0, 0.2, 0.4]),
    ],
)
def test_e57_colors_lie_between_their_limits(values, header, stored_range, brightness, tmp_path):
    cloud = one_scan(tmp_path, dict.fromkeys(RGB, values), header, stored_range and dict.fromkeys(RGB, stored_range))
    assert_allclose(cloud.attributes["colors"][:, 1] / cloud.full_color(), brightness, atol=1e-5)


@pytest.mark.parametrize(
    ("values", "header"),
    [
        ([-2048, 0, 2047], {}),
        ([0.25, 0.5, 0.75], {"intensityLimits": {"intensityMinimum": 0.25, "intensityMaximum": 0.75}}),
    ],
)
def test_e57_intensity_fills_the_range_of_las(values, header, tmp_path, through):
    cloud = one_scan(tmp_path, {"intensity": values}, header)
    las = through(cloud, ".las")
    assert_allclose(las.attributes["intensity"], [0, 32768, 65535], atol=8)
    assert cloud.attributes["intensity"].tolist() == las.attributes["extra_intensity"].tolist() == values


@pytest.mark.parametrize("kind", ["cartesian", "spherical"])
def test_an_invalid_e57_point_has_no_position(kind, tmp_path):
    axes = ["X", "Y", "Z"] if kind == "cartesian" else ["Range", "Azimuth", "Elevation"]
    columns = dict(zip([kind + axis for axis in axes], [[4.0, 0.6, 0.0], [0.0, 0.8, 0.0], [0.0] * 3], strict=True))
    cloud = one_scan(tmp_path, columns | {f"{kind}InvalidState": [0, 1, 2]})
    assert_array_equal(cloud.positions, [[4, 0, 0], [np.nan] * 3, [np.nan] * 3])
    assert cloud.attributes["invalid_coordinates"].tolist() == [[0, 0, 0], [0.6, 0.8, 0], [0, 0, 0]]


def test_e57_comes_in_batches(e57_path):
    whole, batches = formats.read(e57_path), list(formats.read_batches(e57_path, 1))
    assert len(batches) == formats.count_points(e57_path) == 3
    for at, batch in enumerate(batches):
        assert (batch.metadata, batch.color_range) == (whole.metadata, whole.color_range)
        for found, expected in zip(arrays_of(batch), arrays_of(whole), strict=True):
            assert_array_equal(found, expected[at : at + 1], strict=True)


def test_a_missing_library_is_named(e57_path):
    program = "import sys; sys.modules['pye57'] = None; from pcac_plugin import formats; formats.read(sys.argv[1])"
    error = subprocess.run([sys.executable, "-c", program, e57_path], capture_output=True, text=True).stderr
    assert f"UnsupportedError: {e57_path}: E57 files need the package pye57" in error
