import datetime
import io
import lzma

import numpy as np
import pytest
from container.clouds import corner_ids, exact, mesh, scanned, scattered
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp
from scipy.spatial import Delaunay

import pcac_plugin as pcac
from pcac_plugin.container import array_filter, layout, values
from pcac_plugin.container.array_filter import Filter
from pcac_plugin.container.deflate import deflate
from pcac_plugin.container.scalars import Real

ARRAYS = hnp.arrays(hnp.scalar_dtypes() | hnp.byte_string_dtypes(), hnp.array_shapes(min_dims=0, min_side=0))
KEYS = st.none() | st.booleans() | st.integers() | st.text(st.characters()) | st.binary()
LEAVES = KEYS | st.floats() | ARRAYS | hnp.from_dtype(np.dtype("f4")) | hnp.from_dtype(np.dtype("i2"))
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner), max_leaves=8
)


@given(VALUES)
@settings(max_examples=150)
def test_values_come_back_with_every_type_and_bit(value):
    assert exact(values.unpack(values.pack(value), 1e9)) == exact(value)


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "<u4", ">u8", "<i8"])
@pytest.mark.parametrize("used", [Filter(False, 1), Filter(False, 6), Filter(True, 0), Filter(True, 3)])
def test_filters_wrap_around_and_follow_chains(dtype, used):
    random = np.random.default_rng(0)
    pool = np.frombuffer(random.bytes(400), dtype)
    array = np.concatenate([random.choice(pool, 500), np.repeat(pool[:1], 300)], dtype=dtype)
    array[7:9] = np.iinfo(dtype).min, np.iinfo(dtype).max
    data = io.BytesIO(b"".join(array_filter._apply(used, array)))
    restored = array_filter.restore_array(data.read, array.dtype, len(array), used)
    assert exact(restored) == exact(array)
    assert restored.flags.writeable


def test_awkward_values():
    nan = np.array([0x7FF8_0000_0000_0123]).view(float).item()
    value = {"dict": {"bytes": 3}, (1, "a"): [nan, -0.0, 2**200, "\ud83d\ude00"], 1.5: np.array(["é", "abc"])}
    assert exact(pcac.decode(pcac.encode(scattered(1, metadata=value))).metadata) == exact(value)


@pytest.mark.parametrize("value", [{1}, datetime.date(2000, 1, 1), np.array([None]), np.ma.array([1], mask=[True])])
def test_other_types_are_refused_by_key(value):
    with pytest.raises(ValueError, match=r"metadata\['a'\]\[1\]"):
        pcac.encode(scattered(1, metadata={"a": [0, value]}))


def test_faces_take_less_than_under_xz():
    faces = Delaunay(np.random.default_rng(0).random((5000, 2))).simplices
    packed = values.pack(faces)
    assert exact(values.unpack(packed, 1e9)) == exact(faces)
    shuffled = faces.T.copy().view(np.uint8).reshape(3, -1, 4).transpose(0, 2, 1)
    assert len(packed) < 0.8 * len(lzma.compress(shuffled.tobytes()))


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ('{"bytes":-1}', b""),
        ('{"bytes":2}', b"x"),
        ("1", b"x"),
        ('{"dict":[[],1]}', b""),
        ('{"dict":[1]}', b""),
        ('{"pickle":1}', b""),
        ('{"array":["|O",[1],0,0]}', bytes(8)),
        ('{"array":["<f8",[1000000000000],0,0]}', b""),
        ('{"array":["<f8",[0,100000000000000000000],0,0]}', b""),
        ('{"array":["<i4",[1],0,1000000000000]}', bytes(4)),
        ('{"array":["|u1",[2],1,0]}', bytes([0, 2, 7])),
        ('{"array":["<f4",[1],0,1]}', bytes(4)),
        ('{"scalar":"<U1"}', b"\xff" * 4),
        ("[", b""),
    ],
)
def test_malformed_values(text, data):
    payload = layout.Value.build(
        {"text_bytes": len(text), "data_bytes": len(data), "packed": deflate([text.encode(), data])}
    )
    with pytest.raises(pcac.CorruptError):
        values.unpack(payload, 1e9)


@given(
    st.floats(allow_nan=False)
    | st.floats(width=32, allow_nan=False)
    | st.integers(-(10**9), 10**9).map(lambda n: n / 100)
)
def test_reals_are_exact(value):
    assert Real.parse(Real.build(value)) == value


def test_usual_reals_are_short():
    assert [len(Real.build(value)) for value in (0, 16, 128, 1.75, float(np.float32(0.1)), 1 / 3)] == [1, 2, 2, 2, 5, 9]


def test_take_renumbers_faces_and_forgets_the_grid():
    cloud = mesh(10)
    cloud.metadata |= {"grid": [5, 2], "note": 1}
    taken = cloud.take([9, 0, 1, 2, 5])
    assert corner_ids(taken).tolist() == [[0, 1, 2], [9, 0, 1]]
    assert taken.metadata["elements"]["face"]["tag"].tolist() == [0, 9]
    assert taken.metadata.keys() == {"elements", "note"}
    assert cloud.take(np.ones(10, bool)).metadata["grid"] == [5, 2]
    assert len(corner_ids(cloud)) == 10
    assert len(corner_ids(cloud.take([]))) == 0


def test_take_follows_polygons_edges_and_strips():
    polygons = {"counts": np.array([3, 0, 4], np.uint8), "values": np.array([0, 1, 2, 2, 3, 4, 5], np.uint8)}
    edges = {"vertex1": np.array([0, 3], np.uint32), "vertex2": np.array([2, 4], np.uint32)}
    strips = {"vertex_indices": np.array([[2, 3, 4, -1, 5]])}
    elements = {"face": {"vertex_index": polygons}, "edge": edges, "tristrips": strips}
    taken = scattered(300, metadata={"elements": elements}).take(slice(None, 0, -1)).metadata["elements"]
    assert taken["face"]["vertex_index"]["counts"].tolist() == [0, 4]
    assert taken["face"]["vertex_index"]["values"].tolist() == [297, 296, 295, 294]
    assert {key: column.tolist() for key, column in taken["edge"].items()} == {"vertex1": [296], "vertex2": [295]}
    assert taken["tristrips"]["vertex_indices"].tolist() == [[297, 296, 295, -1, 294]]


@pytest.mark.parametrize(
    "elements",
    [
        {"range_grid": {"vertex_indices": np.array([[0], [1]])}},
        {"face": {"vertex_indices": np.array([[0, 1, 99]])}},
        {"face": {"vertex_indices": {"counts": np.array([2**60]), "values": np.array([0])}}},
    ],
)
def test_take_refuses_what_cannot_follow(elements):
    with pytest.raises(pcac.DataLossError, match=next(iter(elements))):
        scattered(5, metadata={"elements": elements}).take([1, 2])


def test_a_dark_part_keeps_its_colour_range():
    cloud = pcac.Cloud(np.zeros((2, 3)), {"colors": np.array([[9, 9, 9], [60000, 0, 0]], np.uint16)})
    assert cloud.take([0]).full_color() == 65535


def test_faces_follow_a_free_order(small_chunks):
    cloud = mesh(1000)
    decoded = pcac.decode(pcac.encode(cloud, keep_order=False))
    assert not np.array_equal(decoded.attributes["id"], cloud.attributes["id"])
    assert np.array_equal(corner_ids(decoded), corner_ids(cloud))


@pytest.mark.parametrize("make", [scattered, scanned])
def test_faces_follow_a_box(small_chunks, make):
    cloud = mesh(1000, make)
    part = pcac.decode(pcac.encode(cloud), bounds=((300, 0, 0), (1000, 900, 99)))
    whole_faces = np.isin(corner_ids(cloud), part.attributes["id"]).all(axis=1)
    assert 0 < whole_faces.sum() < 1000
    assert np.array_equal(corner_ids(part), corner_ids(cloud)[whole_faces])


EMBEDDING = {"embedding": {"model": b"m", "code": b"c"}}


def test_an_embedding_lapses_when_its_points_change():
    data = pcac.encode(scattered(50, metadata=EMBEDDING))

    def kept(edit):
        return pcac.decode(pcac.encode(edit(pcac.decode(data)))).metadata == EMBEDDING

    def move(cloud):
        cloud.positions[7, 1] += 1
        return cloud

    assert kept(lambda cloud: cloud) and kept(lambda cloud: cloud.take(slice(None, None, -1)))
    assert not kept(move) and not kept(lambda cloud: move(cloud).take(slice(None, None, -1)))
    assert not kept(lambda cloud: pcac.Cloud(cloud.positions[:9], metadata=cloud.metadata))


@pytest.mark.parametrize(("shift", "end", "kept"), [(0, None, True), (1, None, False), (0, -1, False)])
@pytest.mark.parametrize("count", [500, 2000])
def test_an_embedding_passes_through_batches_only_unchanged(small_chunks, tmp_path, count, shift, end, kept):
    pcac.write(tmp_path / "a.pcac", scanned(count, metadata=EMBEDDING))
    with pcac.open(tmp_path / "a.pcac") as source, pcac.open(tmp_path / "b.pcac", "w") as target:
        batches = list(source)
        batches[-1].positions += shift
        for batch in batches[:end]:
            target.write(batch)
    assert pcac.verify(tmp_path / "b.pcac")
    assert pcac.read(tmp_path / "b.pcac").metadata == (EMBEDDING if kept else {})
