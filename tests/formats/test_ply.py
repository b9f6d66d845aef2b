import io
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, DataLossError, UnsupportedError

ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
XYZ = "property float x\nproperty float y\nproperty float z\n"


def ply(encoding, header, rows):
    """A file from rows of a struct format and its values."""
    head = f"ply\nformat {encoding} 1.0\n{header}end_header\n".encode(errors="surrogateescape")
    if encoding == "ascii":
        return head + "".join(" ".join(map(str, values)) + "\n" for _, *values in rows).encode()
    return head + b"".join(struct.pack(">" + code if "big" in encoding else "<" + code, *row) for code, *row in rows)


def test_a_plain_file_has_no_metadata(colored, through):
    assert through(colored, ".ply").metadata == {}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_mixed_polygons_and_other_elements(encoding, save):
    header = (
        f"comment caf\udce9\nelement camera 1\nproperty double focal\nelement vertex 4\n{XYZ}element face 3\n"
        "property short group\nproperty list int uint vertex_indices\nproperty list uchar float uv\nelement edge 0\n"
    )
    faces = [("hi3IBf", -1, 3, 0, 1, 2, 1, 0.5), ("hi4IB", 7, 4, 0, 1, 2, 3, 0), ("hiB2f", 2, 0, 2, 0.25, 1.5)]
    data = ply(encoding, header, [("d", 35.5), *[("3f", float(at), 0.5, -2.0) for at in range(4)], *faces])
    cloud = formats.read(save(data, ".ply"))
    face = cloud.metadata["elements"]["face"]
    assert face["vertex_indices"]["counts"].tolist() == [3, 4, 0]
    assert face["vertex_indices"]["values"].tolist() == [0, 1, 2, 0, 1, 2, 3]
    assert face["uv"]["values"].tolist() == [0.5, 0.25, 1.5]
    assert save(cloud, ".ply").read_bytes() == data


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_odd_vertex_properties(encoding, save):
    header = (
        "element vertex 2\nproperty uint16 red\nproperty int32 z\nproperty float32 x\nproperty float64 y\n"
        "property list uint8 int32 views\nproperty uint16 green\nproperty uint16 blue\nproperty int64 time\n"
    )
    rows = [("HifdB2iHHq", 1, 2, 0.5, 0.1, 2, 8, 9, 3, 4, 2**60 + 1), ("HifdBiHHq", 5, -6, 1.5, 0.2, 1, 7, 8, 9, -1)]
    cloud = formats.read(save(data := ply(encoding, header, rows), ".ply"))
    assert cloud.positions.tolist() == [[0.5, 0.1, 2], [1.5, 0.2, -6]]
    assert cloud.attributes["colors"].tolist() == [[1, 3, 4], [5, 8, 9]]
    assert cloud.attributes["views"].tolist() == [[8, 9], [7, 0]]
    assert cloud.attributes["time"].tolist() == [2**60 + 1, -1]
    assert save(cloud, ".ply").read_bytes() == data


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_mesh_of_several_blocks(encoding, colored, through, rng):
    counts = np.r_[np.full(40_000, 3), rng.integers(3, 6, 30_000)].astype(np.uint8)
    indices = {"counts": counts, "values": rng.integers(0, 300, counts.sum(), np.int32)}
    colored.metadata = {"ply": {"encoding": encoding}, "elements": {"face": {"vertex_indices": indices}}}
    found = through(colored, ".ply").metadata["elements"]["face"]["vertex_indices"]
    assert_array_equal(found["counts"], counts, strict=True)
    assert_array_equal(found["values"], indices["values"], strict=True)


def test_splats(rng, save):
    names = [*"xyz", *(f"f_dc_{i}" for i in range(3)), *(f"f_rest_{i}" for i in range(9)), "opacity"]
    names += [*(f"scale_{i}" for i in range(3)), *(f"rot_{i}" for i in range(4))]
    header = "element vertex 1\n" + "".join(f"property float {name}\n" for name in names)
    cloud = formats.read(save(data := ply(ENCODINGS[1], header, [("23f", *range(23))]), ".ply"))
    assert cloud.attributes["f_rest"][0].tolist() == [[6, 9, 12], [7, 10, 13], [8, 11, 14]]
    assert cloud.attributes["opacity"].shape == (1, 1)
    assert save(cloud, ".ply").read_bytes() == data
    cloud.attributes["scale"], cloud.metadata["splat_scale"] = np.exp(cloud.attributes["scale"]), "linear"
    np.testing.assert_allclose(formats.read(save(cloud, ".ply")).attributes["scale"], [[16, 17, 18]], 1e-6)


def test_stale_facts_are_ignored(save, through):
    header = f"element vertex 2\n{XYZ}property uchar R\nproperty uchar G\nproperty uchar B\nproperty int gone\n"
    cloud = formats.read(save(ply("ascii", header, [("", 1, 2, 3, 4, 5, 6, 7)] * 2), ".ply"))
    changed = Cloud(cloud.positions[:1] / 3, {"new": [0.5], "colors": np.uint16([[1, 2, 60000]])}, cloud.metadata)
    found = through(changed, ".ply")
    assert found.metadata["ply"]["fields"] == [*"xyzRGB", "new", *(f"exact_colors__{i}" for i in range(3))]
    assert_array_equal(found.positions, changed.positions)
    assert found.attributes["colors"].tolist() == [[1, 2, 60000]]


def test_faces_of_missing_points_are_refused(colored, through):
    colored.metadata["elements"] = {"face": {"vertex_indices": np.array([[0, 1, 300]])}}
    with pytest.raises(DataLossError, match=r"drop=\['face'"):
        through(colored, ".ply")
    assert "elements" not in through(colored, ".ply", ["face"]).metadata


def test_names_that_are_not_utf8_keep_their_bytes(save):
    data = ply(ENCODINGS[1], f"element vertex 1\n{XYZ}property uchar intensit\udce9\n", [("3fB", 1, 2, 3, 4)])
    assert save(formats.read(save(data, ".ply")), ".ply").read_bytes() == data


def test_a_comment_cannot_end_the_header(colored, through):
    colored.metadata["ply"] = {"comments": ["comment a\nend_header"]}
    assert through(colored, ".ply").metadata["ply"]["comments"] == ["comment a", "comment end_header"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1 2 3 4\n", "cut short"),
        ("1 2 3 4\n1 2 3\n", "row 2 is not 4 numbers"),
        ("1 2 3 4\n1 2 3 256\n", "not uint8"),
        ("1 2 3 4\n" * 3, "more rows"),
    ],
)
def test_bad_ascii_rows(rows, cause, save):
    path = save(ply("ascii", f"element vertex 2\n{XYZ}property uchar a\n", []) + rows.encode(), ".ply")
    with pytest.raises(CorruptError, match=f"{path.name}: .*{cause}"):
        formats.read(path)


def test_batches_must_add_up(colored):
    with pytest.raises(ValueError, match="announced"):
        formats.write_batches(io.BytesIO(), ".ply", [colored], 301)


@pytest.mark.parametrize("extra", [struct.pack("<3f", 7, 8, 9), bytes(12), b"\x01"])
def test_data_past_the_stated_rows_is_refused(extra, save):
    data = ply(ENCODINGS[1], f"element vertex 1\n{XYZ}", [("3f", 1, 2, 3)])
    with pytest.raises(CorruptError, match="count is too low"):
        formats.read(save(data + extra, ".ply"))
    assert len(formats.read(save(data + b"\r\n", ".ply"))) == 1


def test_ascii_digits_beyond_float32_are_kept(save):
    data = ply("ascii", f"element vertex 1\n{XYZ}property float a\n", [("", 512345.67, 5412345.23, 88.12, 0.1)])
    cloud = formats.read(save(data, ".ply"))
    assert cloud.positions.tolist() == [[512345.67, 5412345.23, 88.12]]
    assert cloud.attributes["a"].dtype == np.float32
    assert save(cloud, ".ply").read_bytes() == data


@pytest.mark.parametrize("style", ["%g", "%.8g", "%.9g", "%.17g", "%f", "%.2f", "%.10f", "%.18e", "%s"])
def test_printed_float32_stays_float32(style, save, rng):
    values = (rng.normal(size=(2000, 3)) * 10.0 ** rng.integers(-6, 4, (2000, 1))).astype(np.float32)
    rows = [("", *(style % value for value in row)) for row in values]
    assert formats.read(save(ply("ascii", f"element vertex 2000\n{XYZ}", rows), ".ply")).positions.dtype == np.float32


def test_words_for_special_values(save):
    rows = [("", "-nan(ind)", "1.#QNAN0", "-1.#IND", "true"), ("", "1.#INF00", "-1.#INF", 2, 0)]
    cloud = formats.read(save(ply("ascii", f"element vertex 2\n{XYZ}property bool kept\n", rows), ".ply"))
    assert_array_equal(cloud.positions, [[np.nan] * 3, [np.inf, -np.inf, 2]])
    assert cloud.attributes["kept"].tolist() == [True, False]


@pytest.mark.parametrize(("word", "code"), [("bool", "?"), ("short", "h"), ("ushort", "H"), ("uint", "I")])
def test_types_that_open3d_skips_go_back_as_they_came(word, code, save):
    header = f"element vertex 1\n{XYZ}property {word} a\n" + "".join(f"property float {c}\n" for c in "rgb")
    cloud = formats.read(save(data := ply(ENCODINGS[1], header, [(f"3f{code}3f", 1, 2, 3, 1, 0.1, 0.2, 1)]), ".ply"))
    assert save(cloud, ".ply").read_bytes() == data
    cloud.metadata["ply"].pop("as_stored")  # as in a .pcac file of release 1.0
    assert save(cloud, ".ply").read_bytes() == data


def test_the_largest_int64_is_no_double(through):
    with pytest.raises(DataLossError, match="rounding"):
        through(Cloud(np.zeros((1, 3)), {"id": [2**63 - 1]}), ".ply")


def pcl_cloud(save, pose, width, height):
    names = ["view_px", "view_py", "view_pz", *(f"{a}_axis{b}" for a in "xyz" for b in "xyz"), "focal"]
    header = f"element vertex 4\n{XYZ}element face 0\nelement camera 1\n"
    header += "".join(f"property float {name}\n" for name in names) + "property int viewportx\nproperty int viewporty\n"
    return formats.read(save(ply("ascii", header, [*[("", 1, 2, 3)] * 4, ("", *pose, 0, width, height)]), ".ply"))


def test_pcls_camera_is_a_viewpoint_and_a_grid(save, through):
    plain = pcl_cloud(save, [0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1], 4, 1)
    assert [len(through(plain, suffix)) for suffix in (".pcd", ".xyz", ".las")] == [4, 4, 4]
    assert through(plain.take([0, 1]), ".ply").metadata["elements"]["camera"]["viewportx"].tolist() == [2]
    turned = through(pcl_cloud(save, [5, 6, 7, 0, -1, 0, 1, 0, 0, 0, 0, 1], 2, 2), ".pcd").metadata
    assert turned["viewpoint"] == pytest.approx([5, 6, 7, 0.5**0.5, 0, 0, 0.5**0.5])
    assert turned["grid"] == [2, 2]


def test_compressed_splats_are_named_as_such(save):
    with pytest.raises(UnsupportedError, match="compressed splats must be binary"):
        formats.read(save(ply("ascii", "element vertex 0\nproperty uint packed_position\n", []), ".ply"))
