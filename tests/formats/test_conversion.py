"""What holds for every format: nothing changes or vanishes unless that was asked for."""

import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import DataLossError, UnsupportedError

DTYPES = ["?", "i1", "u1", "i2", ">u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8"]
NAMES = st.sampled_from(["x", "X", "red", "nx", "rgb", "_", "a b", "%20", "é", "1", "#", "a__0", "alpha", "a"])
COLOR_FORMATS = [".ply", ".pcd", ".las", ".laz", ".xyz", ".xyzrgb", ".pts", ".csv", ".txt"]


@st.composite
def clouds(draw):
    count = draw(st.integers(0, 4))
    values = arrays(st.sampled_from(DTYPES), st.sampled_from([(count,), (count, 2), (count, 2, 3)]))
    positions = draw(arrays(st.sampled_from(["i2", "f4", "f8"]), (count, 3)))
    return Cloud(positions, draw(st.dictionaries(NAMES, values, max_size=3)))


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv", ".las"])
@given(cloud=clouds())
def test_any_cloud_comes_back_or_is_refused(suffix, cloud, tmp_path):
    if suffix == ".las":
        cloud.positions = np.zeros_like(cloud.positions)
        cloud.attributes.pop("X", None)  # a standard field's name
    if suffix == ".pcd":
        cloud.attributes.pop("rgb", None)  # which is read as packed colour
    try:
        with (tmp_path / f"a{suffix}").open("wb") as file:
            formats.write(file, suffix, cloud)
    except DataLossError:
        assert suffix == ".ply"
        assert any(values.dtype in (np.int64, np.uint64) for values in cloud.attributes.values())
        return
    found = formats.read(file.name)
    assert_array_equal(found.positions, cloud.positions)
    for name, values in cloud.attributes.items():
        assert_array_equal(found.attributes[name], values)


@pytest.mark.parametrize("suffix", COLOR_FORMATS)
@pytest.mark.parametrize(("dtype", "full"), [("u1", 255), ("u2", 255), ("u2", 65535), ("f4", 1), ("f8", 255)])
def test_colors_keep_their_brightness(suffix, dtype, full, colored, through):
    expected = colored.attributes["colors"] / 255
    found = through(Cloud(colored.positions, {"colors": (expected * full).round(7).astype(dtype)}), suffix)
    assert_allclose(found.attributes["colors"] / found.full_color(), expected, atol=1e-6)
    assert found.full_color() == {".las": 65535, ".laz": 65535, ".xyzrgb": 1}.get(suffix, 255)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las"])
def test_metadata_and_a_stated_range_travel_as_notes(suffix, colored, through):
    metadata = {"site": "North \u00e9\n" * 300, "grid": [30, 10], "viewpoint": [1.5, 0, 0, 1, 0, 0, 0]}
    dark = Cloud(colored.positions, {"colors": colored.attributes["colors"].astype(np.uint16)}, metadata, 65535)
    found = through(dark, suffix)
    assert metadata.items() <= found.metadata.items()
    assert found.full_color() == 65535


def test_one_error_names_every_loss(colored, through):
    colored.attributes |= {"pulse width": np.ones(300), "wave": np.ones(300, complex)}
    colored.metadata = {"crs": "EPSG:2992", "elements": {"face": {"vertex_indices": np.array([[0, 1, 2]])}}}
    with pytest.raises(DataLossError, match="'wave', 'pulse width', 'face', 'crs'"):
        through(colored, ".xyz")
    for drop in (["all"], ["wave", "pulse width", "face", "metadata"]):
        assert list(through(colored, ".xyz", drop).attributes) == ["colors"]
    assert list(through(colored, ".ply", ["wave", "colors"]).attributes) == ["pulse width"]


@pytest.mark.parametrize("suffix", formats.WRITABLE)
def test_empty_clouds(suffix, through):
    wanted = {".xyzn": ["normals"], ".xyzrgb": ["colors"]}.get(suffix, [])
    assert len(through(Cloud(np.empty((0, 3)), {name: np.empty((0, 3)) for name in wanted}), suffix)) == 0


@pytest.mark.parametrize("suffix", [".ply", ".las", ".laz"])
def test_batches_equal_the_whole(suffix, colored, save):
    colored.attributes["colors"] = colored.attributes["colors"].astype(np.uint16)
    colored.attributes["colors"][-1] = 300  # only the last batch shows the range
    path = save(colored, suffix)
    batches = list(formats.read_batches(path, 128))
    assert [(len(batch), batch.full_color()) for batch in batches] == [(128, 65535), (128, 65535), (44, 65535)]
    assert all(batch.metadata == formats.read(path).metadata for batch in batches)
    formats.write_batches(copy := io.BytesIO(), suffix, batches, formats.count_points(path))
    assert copy.getvalue() == path.read_bytes()


def test_suffixes(save):
    assert [formats.suffix_of(name) for name in ("a.b/C.PLY", b".las", "a.pcd.bin", "a.b/c")] == [
        ".ply",
        ".las",
        ".pcd.bin",
        "",
    ]
    with pytest.raises(UnsupportedError, match=r"0\.obj: cannot read \.obj"):
        formats.read(save("", ".obj"))


def test_ply_needs_no_library(colored, save):
    code = "import sys; from pcac_plugin import formats; formats.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, save(colored, ".ply")], text=True).split()
    assert not {"laspy", "lazrs", "pypcd4", "pye57", "numba"} & set(loaded)
