import multiprocessing
import subprocess
import sys

import numpy as np
import pytest
from container.clouds import Counting, assert_same_points, by_id, exact, places, scanned, scattered

import pcac_plugin as pcac
from pcac_plugin.container import layout
from pcac_plugin.container.embedding import read_embedding, write_embedding

EMBEDDING = {"model": b"12345678", "code": bytes(range(137)) * 4}


@pytest.mark.parametrize("count", [0, 1, 2, 99, 101, 800, 801, 2500])
@pytest.mark.parametrize("make", [scattered, scanned])
def test_round_trip_in_kept_order(small_chunks, make, count):
    cloud = make(count, metadata={"note": "é"})
    decoded = pcac.decode(pcac.encode(cloud))
    assert_same_points(decoded, cloud)
    assert decoded.metadata == {"note": "é"}
    assert decoded.positions.flags.writeable


@pytest.mark.parametrize("count", [0, 1, 101, 2500])
def test_round_trip_in_any_order(small_chunks, count):
    cloud = scattered(count, metadata={"grid": [count, 1], "note": 1})
    decoded = pcac.decode(pcac.encode(cloud, keep_order=False))
    assert_same_points(by_id(decoded), cloud)
    assert decoded.metadata == {"note": 1}


@pytest.mark.parametrize("make", [scattered, scanned])
def test_names_types_and_shapes(small_chunks, make):
    random = np.random.default_rng(0)
    types = {"": "?", "positions": ">i2", "a b\n": "<c8", "näme\ud800": "<f2", "x" * 300: ">f8", "normals": "<u8"}
    shapes = [(), (1,), (3,), (2, 0, 4), (2, 3), (200,)]
    attributes = {
        name: random.integers(0, 9, (250, *shape)).astype(dtype)
        for (name, dtype), shape in zip(types.items(), shapes, strict=True)
    }
    cloud = pcac.Cloud(make(250).positions.astype(">f8"), attributes)
    assert_same_points(pcac.decode(pcac.encode(cloud)), cloud)


@pytest.mark.parametrize("options", [{}, {"keep_order": False}, {"q": 16}, {"psnr": 35}])
def test_bytes_do_not_depend_on_threads(small_chunks, options):
    cloud = scattered(1000)
    assert len({pcac.encode(cloud, threads=threads, **options) for threads in (1, 2, 5)}) == 1


def test_psnr_is_met_over_all_chunks(small_chunks):
    cloud = scattered(1000)
    decoded = pcac.decode(pcac.encode(cloud, psnr=35))
    error = (decoded.attributes["colors"].astype(float) - cloud.attributes["colors"]) @ [0.2126, 0.7152, 0.0722]
    assert 10 * np.log10(255**2 / np.mean(error**2)) == pytest.approx(35, abs=0.1)


def test_info_reads_header_and_index_alone():
    cloud = scanned(3000, metadata={"blob": np.random.default_rng(0).bytes(50_000)})
    file = Counting(pcac.encode(cloud, q={"colors": 16, "id": 4}, precision=0.5))
    info = pcac.info(file)
    assert file.bytes_read < 250
    positions = pcac.read(file).positions
    assert info.bounds == (tuple(positions.min(axis=0)), tuple(positions.max(axis=0)))
    assert (info.count, info.attributes, info.color_range) == (3000, ("colors", "id"), 255)
    assert (info.profile, info.q, info.alpha, info.precision, info.steps) == ("multiscale", 16, None, 0.5, {"id": 4})
    assert {stream.field for stream in info.streams} == {"positions", "colors", "id"}
    assert 0 < info.size_bytes - info.metadata_bytes - sum(stream.size_bytes for stream in info.streams) < 200


def test_colour_adds_little_framing(small_chunks):
    cloud = scanned(400)
    plain = pcac.encode(pcac.Cloud(cloud.positions), keep_order=False)
    data = pcac.encode(pcac.Cloud(cloud.positions, {"colors": cloud.attributes["colors"]}), q=16, keep_order=False)
    info = pcac.info(data)
    coded = sum(stream.size_bytes for stream in info.streams if stream.field == "colors")
    assert len(data) - len(plain) - coded <= 12 + 3 * info.chunks


def test_info_imports_nothing_heavy(tmp_path):
    pcac.write(tmp_path / "a.pcac", scattered(5))
    script = (
        "import sys, pcac_plugin as pcac; assert 'numpy' not in sys.modules;"
        "assert pcac.info(sys.argv[1]).count == 5; pcac.open(sys.argv[1]).metadata;"
        "assert not {'numba', 'scipy', 'laspy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.pcac"], check=True)


def test_threads_can_make_the_first_calls():
    script = (
        "import pcac_plugin as pcac; from concurrent.futures import ThreadPoolExecutor;"
        "cloud = lambda: pcac.Cloud([[0.5, 1, 2]], {'colors': [[1, 2, 3]]});"
        "options = [{}, {'q': 16}, {'precision': 1}] * 3;"
        "list(ThreadPoolExecutor(9).map(lambda each: pcac.encode(cloud(), **each), options))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_exists():
    assert all(callable(getattr(pcac, name)) for name in pcac.__all__)
    assert not hasattr(pcac, "missing")


def test_paths_of_every_kind(tmp_path):
    cloud = scattered(5)
    for path in (tmp_path / "A.PCAC", str(tmp_path / ".pcac"), bytes(tmp_path / "b.pcac")):
        pcac.write(path, cloud)
        assert_same_points(pcac.read(path), cloud)
    assert_same_points(pcac.read((tmp_path / "b.pcac").rename(tmp_path / "b.dat")), cloud)


def test_other_formats_take_no_codec_options(tmp_path):
    cloud = scattered(50)
    with pytest.raises(ValueError, match="q applies only"):
        pcac.write(tmp_path / "a.ply", cloud, q=16)
    pcac.write(tmp_path / "a.ply", cloud, threads=1)
    part = pcac.read(tmp_path / "a.ply", bounds=((0, 0, 0), (500, 1000, 99)), attributes=["id"])
    assert list(part.attributes) == ["id"]
    assert part.attributes["id"].tolist() == np.flatnonzero(cloud.positions[:, 0] <= 500).tolist()


@pytest.mark.parametrize(
    "options",
    [
        *({"q": q} for q in (0, -1, float("nan"), float("inf"), "16", True, {"colors": 0}, {"absent": 1})),
        {"q": 16, "psnr": 30},
        {"psnr": 30, "bpp": 1},
        {"precision": 0},
        {"effort": "max"},
        {"profile": "paper"},
        {"r": 2},
        {"threads": 0},
        {"threads": 1.5},
        {"keep_order": "no"},
        {"color_range": 256},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pcac.encode(scattered(5), **options)


def test_arrays_changed_after_construction_are_checked():
    cloud = scattered(5)
    cloud.attributes["late"] = np.zeros(4)
    with pytest.raises(ValueError, match="late"):
        pcac.encode(cloud)


def test_colour_range_is_stored():
    dark = pcac.Cloud(np.zeros((2, 3)), {"colors": np.full((2, 3), 9, np.uint16)})
    assert pcac.decode(pcac.encode(dark)).color_range == 255
    assert pcac.decode(pcac.encode(dark, color_range=65535)).color_range == 65535


def test_embedding_is_a_small_part_at_the_head(tmp_path):
    path, cloud = tmp_path / "a.pcac", scattered(500, metadata={"a": 1})
    pcac.write(path, cloud)
    before = path.read_bytes()
    assert read_embedding(path) is None
    write_embedding(path, {"model": b"old", "code": b"old"})
    write_embedding(path, EMBEDDING)
    assert 0 < len(path.read_bytes()) - len(before) <= 600
    assert path.read_bytes() == pcac.encode(scattered(500, metadata={"a": 1, "embedding": EMBEDDING}))
    assert pcac.read(path).metadata == {"a": 1, "embedding": EMBEDDING}
    assert pcac.read(path, bounds=((0, 0, 0), (500, 500, 99))).metadata == {"a": 1}
    file = Counting(path.read_bytes())
    assert read_embedding(file) == EMBEDDING
    assert file.bytes_read < 600
    write_embedding(path, None)
    assert path.read_bytes() == before


def test_a_users_own_embedding_is_ordinary_metadata():
    metadata = {"embedding": np.arange(3.0)}
    data = pcac.encode(scattered(1, metadata=metadata))
    assert not places(data, layout.EMBEDDING)
    assert exact(pcac.decode(data).metadata) == exact(metadata)


def _round_trip_count(count):
    return len(pcac.decode(pcac.encode(scattered(count), threads=2), threads=2))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_threads_survive_a_fork(small_chunks):
    _round_trip_count(300)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_round_trip_count, (300,)).get(timeout=120) == 300
