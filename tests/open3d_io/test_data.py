"""Every array comes back bit for bit, and a cloud from anywhere opens rightly in either class."""

import numpy as np
import open3d
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as npst
from open3d_io.open3d_arrays import arrays, bits, legacy_cloud, tensor_cloud

import pcac_plugin as pcac

NUMBERS = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8"]
LEVELS = np.arange(256, dtype=np.uint8).repeat(3).reshape(-1, 3)
POINTS = np.random.default_rng(3).normal(size=(256, 3)).astype(np.float32)
COLOR_FORMS = {
    "quotient": LEVELS / 255.0,
    "product": LEVELS * (1 / 255),
    "float32 quotient": (LEVELS / 255.0).astype(np.float32),
    "float32 product": LEVELS * np.float32(1 / 255),
    "decimal": np.round(LEVELS / 255.0, 10),
}


@st.composite
def tensor_clouds(draw):
    count = draw(st.integers(0, 5))
    named = {"positions": draw(npst.arrays(st.sampled_from(NUMBERS), (count, 3)))}
    for name in draw(st.sets(st.sampled_from(["colors", "normals", "", "größe", "two words", "scale"]))):
        shape = draw(st.sampled_from([(), (1,), (3,), (2, 3)]))
        named[name] = draw(npst.arrays(st.sampled_from([*NUMBERS, "?"]), (count, *shape)))
    return tensor_cloud(**named)


@settings(max_examples=60)
@given(tensor_clouds())
def test_any_tensor_cloud_comes_back_bit_for_bit(cloud):
    decoded = pcac.decode(pcac.encode(pcac.from_open3d(cloud)))
    assert bits(pcac.to_open3d(decoded, tensor=True)) == bits(cloud)


def test_files_need_no_patching(path, legacy, tensor):
    original = open3d.io.read_point_cloud
    np.asarray(legacy.points)[0] = np.array([0x7FF8_0000_0000_BEEF, 1 << 63, 1], np.uint64).view(np.float64)
    assert pcac.write_point_cloud(path, legacy) is True
    assert bits(pcac.read_point_cloud(path)) == bits(legacy)
    pcac.write_point_cloud(path, tensor)
    assert bits(pcac.read_point_cloud(path, tensor=True)) == bits(tensor)
    assert open3d.io.read_point_cloud is original


def test_a_box_and_some_attributes(path, tensor):
    pcac.write_point_cloud(path, tensor)
    whole = arrays(tensor)
    inside = (whole["positions"] >= 0).all(axis=1)
    read = pcac.read_point_cloud(path, tensor=True, bounds=([0] * 3, [99] * 3), attributes=["intensity"])
    assert bits(read) == bits(tensor_cloud(positions=whole["positions"][inside], intensity=whole["intensity"][inside]))


def test_strided_tensors(path, tensor):
    strided = open3d.t.geometry.PointCloud(tensor.point.positions[::2])
    strided.point.red = tensor.point.colors[::2, 0]
    pcac.write_point_cloud(path, strided)
    assert bits(pcac.read_point_cloud(path, tensor=True)) == bits(strided)


@pytest.mark.parametrize("tensor", [False, True])
def test_conversions_share_no_memory(tensor):
    cloud = pcac.Cloud(np.ones((4, 3)))
    converted = pcac.to_open3d(cloud, tensor=tensor)
    back = pcac.from_open3d(converted)
    arrays(converted)["positions" if tensor else "points"][:] = 7
    assert cloud.positions.max() == back.positions.max() == 1


@pytest.mark.parametrize("form", COLOR_FORMS)
def test_each_float_form_of_8_bit_colour(path, form):
    cloud = legacy_cloud(points=POINTS, colors=COLOR_FORMS[form])
    pcac.write_point_cloud(path, cloud)
    assert bits(pcac.read_point_cloud(path)) == bits(cloud)
    pcac.write(path.with_suffix(".ply"), pcac.read(path))
    read_by_open3d = open3d.io.read_point_cloud(path.with_suffix(".ply"))
    np.testing.assert_array_equal(read_by_open3d.colors, LEVELS / 255.0)


@pytest.mark.parametrize(
    ("colors", "color_range"),
    [
        (LEVELS, None),
        (LEVELS.astype(np.uint16), None),
        (LEVELS.astype(np.uint16) * 257, None),
        (LEVELS.astype(">u2") * 257, 65535),
        (LEVELS.astype(np.float32), None),
        (LEVELS * 257.0, None),
        (LEVELS / 255, None),
    ],
)
def test_colours_of_any_range_open_between_0_and_1(path, colors, color_range):
    pcac.write(path, pcac.Cloud(POINTS, {"colors": colors}, color_range=color_range))
    np.testing.assert_allclose(pcac.read_point_cloud(path).colors, LEVELS / 255, atol=1e-7)
    np.testing.assert_allclose(pcac.read_point_cloud(path, tensor=True).to_legacy().colors, LEVELS / 255, atol=1e-7)


@pytest.mark.parametrize("colors", [LEVELS, LEVELS.astype(np.uint16), (LEVELS / 100).astype(np.float32)])
def test_a_tensor_file_opens_as_to_legacy_would_give_it(path, colors):
    cloud = tensor_cloud(positions=POINTS, colors=colors, normals=-POINTS)
    pcac.write_point_cloud(path, cloud)
    read, expected = arrays(pcac.read_point_cloud(path)), arrays(cloud.to_legacy())
    for name in ("points", "colors", "normals"):
        np.testing.assert_allclose(read[name], expected[name], rtol=1e-15)


def test_a_legacy_file_opens_as_tensors_of_doubles(path, legacy):
    pcac.write_point_cloud(path, legacy)
    expected = arrays(legacy)
    expected["positions"] = expected.pop("points")
    assert bits(pcac.read_point_cloud(path, tensor=True)) == bits(tensor_cloud(**expected))


def test_arrays_that_open3d_would_refuse_are_adapted():
    records = np.zeros(256, [("pad", "u1"), ("xyz", "<f8", 3), ("half", "<f2"), ("swapped", ">i4")])
    records["xyz"], records["half"], records["swapped"] = POINTS, 0.25, np.arange(256)
    records.flags.writeable = False
    cloud = pcac.Cloud(records["xyz"], {"half": records["half"], "swapped": records["swapped"]})
    np.testing.assert_array_equal(pcac.to_open3d(cloud).points, POINTS)
    expected = tensor_cloud(
        positions=POINTS.astype(np.float64), half=np.full(256, 0.25, np.float32), swapped=np.arange(256, dtype=np.int32)
    )
    assert bits(pcac.to_open3d(cloud, tensor=True)) == bits(expected)


@pytest.mark.parametrize(("name", "dtype"), [("values", "f4"), ("positions", "f4"), ("phase", "c8")])
def test_an_attribute_that_no_tensor_cloud_can_hold_is_named(name, dtype):
    with pytest.warns(UserWarning, match=name):
        converted = pcac.to_open3d(pcac.Cloud(POINTS, {name: np.zeros((256, 3), dtype)}), tensor=True)
    assert bits(converted) == bits(tensor_cloud(positions=POINTS))


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_a_converted_file_reads_as_open3d_reads_the_original(o3d, path, tensor, suffix):
    original = path.with_suffix(suffix)
    o3d.t.io.write_point_cloud(original, tensor_cloud(**arrays(tensor) | {"intensity": np.ones((300, 1), "f4")}))
    pcac.write(path, pcac.read(original))
    assert bits(o3d.io.read_point_cloud(path)) == bits(o3d.io.read_point_cloud(original))
    read = o3d.t.io.read_point_cloud(path)
    assert bits(o3d.t.io.read_point_cloud(original)).items() <= bits(read).items()
    assert o3d.t.io.write_point_cloud(path.with_name("out.ply"), read)


def test_a_survey_tile_opens_in_real_coordinates(path):
    laspy = pytest.importorskip("laspy")
    las = laspy.create(point_format=2)
    las.header.offsets, las.header.scales = [500_000, 4_000_000, 0], [0.001] * 3
    las.x, las.y, las.z = (POINTS + las.header.offsets).T
    las.red, las.green, las.blue = LEVELS.T  # 8-bit values in 16-bit fields
    las.intensity = np.arange(256)
    las.write(path.with_suffix(".las"))
    pcac.write(path, pcac.read(path.with_suffix(".las")))
    for source in (path, path.with_suffix(".las")):
        assert bits(pcac.read_point_cloud(source)) == bits(legacy_cloud(points=las.xyz, colors=LEVELS / 255))
        read = arrays(pcac.read_point_cloud(source, tensor=True))
        np.testing.assert_array_equal(read["positions"], las.xyz)
        np.testing.assert_array_equal(read["colors"], LEVELS, strict=True)
        np.testing.assert_array_equal(read["intensity"], np.arange(256)[:, None])


def test_a_ply_through_open3d_is_as_small_as_converted_directly(o3d, path):
    x, y = np.mgrid[:128, :128].reshape(2, -1)
    voxels = np.stack([x, y, np.rint(20 + 9 * np.sin(x / 9) * np.cos(y / 13))], axis=1).astype(np.float32)
    colors = (voxels * 1.5 + np.random.default_rng(4).integers(0, 9, voxels.shape)).astype(np.uint8)
    pcac.write(path.with_suffix(".ply"), pcac.Cloud(voxels, {"colors": colors}))
    direct = pcac.encode(pcac.read(path.with_suffix(".ply")))
    o3d.io.write_point_cloud(path, o3d.io.read_point_cloud(path.with_suffix(".ply")))
    assert path.stat().st_size <= 1.01 * len(direct)


@pytest.mark.parametrize(
    "colors",
    [LEVELS * np.uint16(256), LEVELS * 256.0, LEVELS.astype(np.int64), LEVELS * np.int32(257)],
    ids=["times 256", "times 256 as floats", "int64", "times 257 as int32"],
)
def test_8_bit_colours_in_wider_types_keep_their_levels(path, colors):
    pcac.write(path, pcac.Cloud(POINTS, {"colors": colors}))
    np.testing.assert_array_equal(pcac.read_point_cloud(path).colors, LEVELS / 255)
    np.testing.assert_allclose(pcac.read_point_cloud(path, tensor=True).to_legacy().colors, LEVELS / 255, atol=1e-7)
    pcac.write_point_cloud(path, tensor_cloud(positions=POINTS, colors=colors))
    np.testing.assert_array_equal(arrays(pcac.read_point_cloud(path, tensor=True))["colors"], colors, strict=True)


@pytest.mark.parametrize("white", [1023, 4095])
def test_colours_of_10_and_12_bits_open_at_their_brightness(path, white):
    colors = np.rint(LEVELS / 255 * white).astype(np.uint16)
    pcac.write(path, pcac.Cloud(POINTS, {"colors": colors}))
    np.testing.assert_array_equal(pcac.read_point_cloud(path).colors, colors / white)
    np.testing.assert_allclose(pcac.read_point_cloud(path, tensor=True).to_legacy().colors, colors / white, atol=1e-7)


@pytest.mark.parametrize("format", ["xyz", "xyzn", "xyzrgb", "pts", "ply", "pcd"])
def test_open3ds_format_names_override_the_suffix(tmp_path, legacy, format):
    written, renamed = tmp_path / f"a.{format}", tmp_path / "a.txt"
    open3d.io.write_point_cloud(written, legacy.paint_uniform_color([0.2, 0.4, 0.6]))
    ours, theirs = pcac.read_point_cloud(written.rename(renamed), format), open3d.io.read_point_cloud(renamed, format)
    for name in ("points", "colors", "normals"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name))


def test_xyzi_is_read_as_the_tensor_class_reads_it(tmp_path):
    path = tmp_path / "a.xyzi"
    path.write_text("1 2 3 0.5\n4 5 6 0.25\n")
    ours, theirs = pcac.read_point_cloud(path, tensor=True), open3d.t.io.read_point_cloud(path)
    np.testing.assert_equal(arrays(ours), arrays(theirs))


@pytest.mark.parametrize(
    ("name", "flag", "line"),
    [
        ("a.ply", "write_ascii", b"format ascii"),
        ("a.pcd", "write_ascii", b"DATA ascii"),
        ("a.pcd", "compressed", b"_compressed"),
    ],
)
def test_open3ds_flags_choose_the_encoding(tmp_path, tensor, name, flag, line):
    pcac.write_point_cloud(tmp_path / name, tensor, **{flag: True})
    assert line in (tmp_path / name).read_bytes()
    assert bits(pcac.read_point_cloud(tmp_path / name, tensor=True)) == bits(tensor)
