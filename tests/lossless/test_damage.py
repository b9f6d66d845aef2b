"""Whatever bytes a chunk's streams hold, decoding gives arrays of the right shape or CorruptError."""

import contextlib

import numpy as np
import pytest
from lossless.exactness import shell, walk

import pcac_plugin as pcac
from pcac_plugin.coders.chunk import ChunkEncoder, decode_chunk
from pcac_plugin.coders.columns.field import decode_array
from pcac_plugin.container.header import Coder, Field, Header, Stream
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.numerics.networks.models import model_for

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def scan():
    rng, positions = np.random.default_rng(0), (walk(400) / 100).astype(np.float32)
    positions[7] = np.nan
    normals = rng.normal(size=(400, 3))
    attributes = {
        "normals": (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32),
        "time": rng.integers(1, 3, 400).cumsum() / 1e5,
        "label": np.arange(400) // 150,
        "table": rng.choice(rng.random(40), 400),
    }
    return pcac.Cloud(positions, attributes)


def voxels():
    positions = np.repeat(shell(6), 2, axis=0)[1:, ::-1]
    return pcac.Cloud(positions, {"colors": positions / 255})


def coded(cloud):
    fields = [Field(name, values.dtype.str, values.shape[1:]) for name, values in cloud.attributes.items()]
    header = Header((Field("positions", cloud.positions.dtype.str, (3,)), *fields), 255, model_for("fast"), True)
    return ChunkEncoder(cloud, header, Options()).encode(None).streams, header


@pytest.mark.parametrize("make", [scan, voxels])
def test_flipped_bits(make):
    cloud, rng, refused = make(), np.random.default_rng(0), 0
    streams, header = coded(cloud)
    for _ in range(250):
        damaged, index = list(streams), rng.integers(len(streams))
        data = bytearray(streams[index].data)
        data[rng.integers(min(len(data), rng.choice([48, 9999])))] ^= 1 << rng.integers(8)
        damaged[index] = streams[index]._replace(data=bytes(data))
        try:
            positions, attributes = decode_chunk(damaged, len(cloud), header)
        except CorruptError:
            refused += 1
        else:
            assert positions.shape == cloud.positions.shape
            assert all(attributes[name].shape == values.shape for name, values in cloud.attributes.items())
    assert 0 < refused < 250


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f8"])
def test_random_bytes(dtype):
    rng = np.random.default_rng(0)
    for _ in range(500):
        sparse = np.packbits(rng.random(8 * 60) < rng.choice([0.1, 0.3, 0.5]))
        with contextlib.suppress(CorruptError):
            assert decode_array(b"\x3c" + sparse.tobytes() + rng.bytes(99), (90, 3), np.dtype(dtype)).shape == (90, 3)


@pytest.mark.parametrize(
    "extra", [Stream(0, Coder.COLUMNS, b"\0"), Stream(1, Coder.OCTREE, b""), Stream(1, Coder.LEARNED_COLOR, b"")]
)
def test_streams_that_do_not_belong(extra):
    streams, header = coded(scan())
    with pytest.raises(CorruptError):
        decode_chunk([*streams, extra], 400, header)
