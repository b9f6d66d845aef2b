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
from pcac_plugin.formats.job import exactly
from pcac_plugin.formats.store import BatchStore
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, DataLossError, UnsupportedError

DTYPES = ["?", "i1", "u1", "i2", ">u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8"]
NAMES = st.sampled_from(["x", "X", "red", "nx", "rgb", "_", "a b", "%20", "é", "1", "#", "a__0", "alpha", "a"])
COLOR_FORMATS = [".ply", ".pcd", ".las", ".laz", ".xyz", ".xyzrgb", ".pts", ".csv", ".txt"]
NOTE_FORMATS = [".ply", ".pcd", ".las", ".npz"]


@st.composite
def clouds(draw):
    count = draw(st.integers(0, 4))
    values = arrays(st.sampled_from(DTYPES), st.sampled_from([(count,), (count, 2), (count, 2, 3)]))
    positions = draw(arrays(st.sampled_from(["i2", "f4", "f8"]), (count, 3)))
    return Cloud(positions, draw(st.dictionaries(NAMES, values, max_size=3)))


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv", ".las", ".npy", ".npz"])
@given(cloud=clouds())
def test_any_cloud_comes_back_or_is_refused(suffix, cloud, tmp_path):
    if suffix == ".las":
        cloud.positions = np.zeros_like(cloud.positions)
        cloud.attributes.pop("X", None)  # a standard field's name
    if suffix == ".npz":
        cloud.attributes = {name: cloud.attributes[name] for name in cloud.attributes.keys() - {"x", "X"}}
    if suffix == ".pcd":
        cloud.attributes.pop("rgb", None)  # which is read as packed colour
    try:
        with (tmp_path / f"a{suffix}").open("wb") as file:
            formats.write(file, suffix, cloud, ["all"] if suffix == ".pcd" else [])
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


@pytest.mark.parametrize("suffix", NOTE_FORMATS)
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


@pytest.mark.parametrize("suffix", [suffix for suffix in formats.WRITABLE if suffix != ".spz"])
def test_empty_clouds(suffix, through):
    wanted = {".xyzn": ["normals"], ".xyzrgb": ["colors"]}.get(suffix, [])
    assert len(through(Cloud(np.empty((0, 3)), {name: np.empty((0, 3)) for name in wanted}), suffix)) == 0


@pytest.mark.parametrize("suffix", [".ply", ".las", ".laz", ".csv", ".npy"])
def test_batches_equal_the_whole(suffix, colored, save):
    colored.attributes["colors"] = colored.attributes["colors"].astype(np.uint16)
    colored.attributes["colors"][-20:] = 30001  # only the last batch shows the range
    path = save(colored, suffix)
    batches = list(formats.read_batches(path, 128))
    assert [(len(batch), batch.full_color()) for batch in batches] == [(128, 65535), (128, 65535), (44, 65535)]
    assert all(batch.metadata.keys() == formats.read(path).metadata.keys() for batch in batches)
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


@pytest.mark.parametrize("suffix", [".ply", ".bin"])
def test_common_formats_need_no_library(suffix, colored, save):
    code = "import sys; from pcac_plugin import formats; formats.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, save(colored, suffix, "all")], text=True).split()
    assert not {"laspy", "lazrs", "pypcd4", "pye57", "numba", "scipy"} & set(loaded)


@pytest.mark.parametrize(("suffix", "library"), [(".laz", "lazrs"), (".pcd", "lzf")])
def test_a_missing_library_names_its_extra(suffix, library, colored, save):
    code = f"import sys; sys.modules[{library!r}] = None; import pcac_plugin; pcac_plugin.read(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, save(colored, suffix, "all")], capture_output=True, text=True)
    assert f"{library} is missing; it comes with: pip install 'pcac-plugin[las-pcd]'" in result.stderr


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".npy", ".npz"])
def test_a_format_is_known_by_its_first_bytes(suffix, colored, save):
    content = save(colored, suffix).read_bytes()
    assert formats.suffix_of_content(content[:4096]) == suffix
    with save(content, ".tmp").open("rb") as file:
        assert_array_equal(formats.read(file).positions, colored.positions)
        assert not file.closed


def test_a_format_can_be_named(save):
    path = save("1 2 3 4 5 6\n", ".ply")
    assert formats.read(path, format="XYZN").attributes["normals"].tolist() == [[4, 5, 6]]
    with pytest.raises(CorruptError, match="not a PLY"):
        formats.read(path)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".xyz", ".xyzrgb", ".csv", ".txt", ".npy", ".npz"])
@pytest.mark.parametrize(("peak", "full"), [(200, 65535), (3000, 65535), (4095, 4095), (500, 1023)])
def test_dark_and_deep_colors_keep_their_brightness(suffix, peak, full, colored, through, rng):
    levels = rng.integers(0, peak + 1, (300, 3), np.uint16)
    found = through(through(Cloud(colored.positions, {"colors": levels}, color_range=full), suffix), suffix)
    assert "color_range" not in found.attributes
    assert_allclose(found.attributes["colors"] / found.full_color(), levels / full, atol=1e-5)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".csv", ".pts", ".xyz"])
def test_colors_times_256_are_8_bit_ones(suffix, colored, through):
    levels = colored.attributes["colors"]
    found = through(Cloud(colored.positions, {"colors": levels * np.uint16(256)}), suffix)
    expected = levels * np.uint16(256) if suffix in NOTE_FORMATS else levels
    assert_array_equal(found.attributes["colors"], expected)
    assert "exact_colors" not in found.attributes


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv", ".xyz", ".npy", ".npz"])
def test_a_later_batch_can_need_more_than_the_first(suffix, colored, save):
    colors, positions = colored.attributes["colors"] / 255, colored.positions.astype(np.float64)
    colors[-1], positions[-1] = 0.123456, 0.1
    attributes = {"colors": colors} | ({} if suffix == ".xyz" else {"id": np.arange(300) ** 4})
    whole = Cloud(positions, attributes)
    batches = (Cloud(positions[at : at + 100], whole.take(slice(at, at + 100)).attributes) for at in (0, 100, 200))
    assert formats.write_batches(file := io.BytesIO(), suffix, batches, None) == 300
    assert file.getvalue() == save(whole, suffix).read_bytes()


def test_a_store_gives_back_what_went_to_disk(rng):
    batches = [[rng.random((50, 3))[:, 1], rng.integers(0, 9, (50, 2))] for _ in range(4)]
    with BatchStore(memory_bytes=1500) as store:
        for batch in batches:
            store.append(batch)
            assert_array_equal(list(store)[-1][0], batch[0], strict=True)
        assert [batch[1].tolist() for batch in store] == [batch[1].tolist() for batch in batches]


def test_two_meshes_are_refused(colored):
    meshes = [
        Cloud(colored.positions, metadata={"elements": {"face": {"vertex_indices": np.int32([corners])}}})
        for corners in ([0, 1, 2], [3, 4, 5])
    ]
    with pytest.raises(DataLossError, match="another element 'face'"):
        formats.write_batches(io.BytesIO(), ".ply", meshes, 600, ["all"])
    assert formats.write_batches(io.BytesIO(), ".ply", meshes, 600, ["face"]) == 600


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".csv", ".bin", ".npy", ".npz"])
def test_a_misspelt_drop_name_is_an_error(suffix, colored, through):
    with pytest.raises(ValueError, match="no 'colours' to drop"):
        through(colored, suffix, ["all", "colours"])
    assert "colors" not in through(colored, suffix, ["colors", "face", "crs", "rounding"]).attributes


def test_an_error_about_many_losses_names_each_once(colored, through):
    colored.attributes |= {f"band{at}": np.ones(300) for at in range(12)}
    with pytest.raises(DataLossError, match=r"drop='all'$") as caught:
        through(colored, ".xyz")
    assert str(caught.value).count("band7") == 1


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (np.int64([2**63 - 1]), "f8"),
        (np.uint64([2**64 - 1]), "f8"),
        (np.int32([2**31 - 1]), "f4"),
        (np.float64([2.0**63]), "i8"),
        (np.float32([2.0**32]), "u4"),
        (np.int8([-1]), "u1"),
        (np.float64([np.nan]), "i4"),
    ],
)
def test_the_ends_of_a_range_are_not_exact(values, dtype):
    assert exactly(values, np.dtype(dtype)) is None


@pytest.mark.parametrize("suffix", NOTE_FORMATS)
def test_arrays_and_bytes_in_the_metadata_travel(suffix, colored, through, rng):
    colored.metadata = {"pose": rng.random((4, 4), np.float32), "rig": {"id": b"\0\xff", "frame": np.int64(7)}}
    found = through(colored, suffix).metadata
    assert_array_equal(found["pose"], colored.metadata["pose"], strict=True)
    assert found["rig"] == {"id": b"\0\xff", "frame": 7}


def test_metadata_too_large_for_a_header_is_refused(colored, through):
    colored.metadata["photograph"] = bytes(3 << 20)
    with pytest.raises(DataLossError, match="'photograph'"):
        through(colored, ".ply")


def test_comments_go_between_ply_and_pcd(colored, through):
    colored.metadata["ply"] = {"comments": ["comment CC BY 4.0"]}
    assert through(through(colored, ".pcd"), ".ply").metadata["ply"]["comments"] == ["comment CC BY 4.0"]


@pytest.mark.parametrize("kind", ["ascii.ply", "ascii.pcd", "binary.pcd"])
def test_the_last_row_can_decide_every_batchs_types(kind, colored, save):
    encoding, suffix = kind.split(".")
    colored.metadata = {suffix: {"encoding": encoding}}
    content = save(colored, f".{suffix}").read_bytes()
    if encoding == "ascii":
        rows, last = content.rstrip().rsplit(b"\n", 1)
        content = rows + b"\n5412345.23 " + last.split(b" ", 1)[1]
    else:
        content = content[:-1] + b"\x07"  # the top byte of rgb, which makes it alpha
    path = save(content, f".{suffix}")
    batches, whole = list(formats.read_batches(path, 128)), formats.read(path)
    assert whole.positions[-1, 0] == 5412345.23 if encoding == "ascii" else whole.attributes["alpha"][-1] == 7
    assert [(len(batch), batch.metadata) for batch in batches] == [(size, whole.metadata) for size in (128, 128, 44)]
    assert batches[0].positions.dtype == whole.positions.dtype
    assert_array_equal(np.vstack([batch.to_array() for batch in batches]), whole.to_array())
