"""Damaged files give a cloud or a PcacError. Set FUZZ_CASES for a longer run of each kind of file."""

import io
import os
import random
import re
import tracemalloc

import numpy as np
import pytest

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import PcacError

CASES = int(os.environ.get("FUZZ_CASES", 250))
WORDS = b"0 -1 255 4294967296 99999999999999999999 1e999 nan list element property double int64 x _ rgb face".split()
WORDS += [b"\n", b"\r", b"\0", b" ", b"\t", b",", b";", b'"', b"#", b"\xff", b"\xc2\xa0", b"\x1c", b"__0", b"%", b""]
BINARY = ["binary_little_endian.ply", "binary_big_endian.ply", "binary.pcd", "binary_compressed.pcd", ".las", ".laz"]
BINARY += [".npy", ".npz"]
TEXT = ["ascii.ply", "ascii.pcd", ".csv", ".xyz", ".pts", ".ptx"]


def sample(kind):
    encoding, suffix = kind.split(".")
    if suffix == "ptx":
        return b"2\n1\n" + b"1 0 0\n" * 4 + b"0 1 0 2\n" * 4 + b"1 2 3 0.5 1 2 3\n" * 2
    polygons = {"counts": np.uint8([3, 2]), "values": np.int32([0, 1, 2, 2, 1])}
    faces = {"face": {"vertex_indices": polygons, "uv": np.ones((2, 2), np.float32)}}
    metadata = {"elements": faces, "site": [1]} | ({suffix: {"encoding": encoding}} if encoding else {})
    attributes = {"colors": np.uint8([[9, 80, 200]] * 3), "a": np.int16([[1, -2]] * 3)}
    cloud = Cloud(np.arange(9, dtype=np.float32).reshape(3, 3) / 4, attributes, metadata)
    formats.write(file := io.BytesIO(), f".{suffix}", cloud, ["all"])
    return file.getvalue()


def mutate(data, generator):
    for _ in range(generator.choice([1, 1, 2, 4])):
        parts = re.split(generator.choice([rb"(\s)", rb"(\n)", rb"(?s)(.)"]), data)
        at, other = generator.randrange(len(parts)), generator.choice(parts)
        parts[at] = generator.choice([generator.choice(WORDS), generator.randbytes(1), other, parts[at] + other])
        data = b"".join(parts)
    return data


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", BINARY + TEXT)
def test_mutations(kind, tmp_path):
    original, generator, path = sample(kind), random.Random(kind), tmp_path / f"a{kind}"
    refused = 0
    for _ in range(CASES):
        path.write_bytes(mutate(original, generator))
        try:
            formats.read(path).validate()
        except PcacError:
            refused += 1
    assert 0 < refused < CASES


@pytest.mark.parametrize("kind", BINARY)
def test_every_cut_raises(kind, tmp_path):
    original, path = sample(kind), tmp_path / f"a{kind}"
    for size in range(0, len(original) - 8 * (kind == ".laz"), 1 if len(original) < 500 else 3):
        path.write_bytes(original[:size])
        with pytest.raises(PcacError):
            formats.read(path)


@pytest.mark.parametrize("kind", [kind for kind in BINARY + TEXT if kind.endswith(("ply", "pcd", "pts", "ptx"))])
@pytest.mark.parametrize("count", [b"1000000000", b"18446744073709551615"])
def test_huge_counts_take_no_memory(kind, count, save):
    original = sample(kind)
    claims = [rb"(?<=vertex )3", rb"(?<=face )2", rb"(?<=WIDTH )3|(?<=POINTS )3", rb"(?<=COUNT )1", rb"\A\d"]
    for changed in {re.sub(claim, count, original) for claim in claims} - {original}:
        tracemalloc.start()
        with pytest.raises(PcacError):
            formats.read(save(changed, kind))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1 << 24
