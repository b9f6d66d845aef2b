"""Files and streams put together by hand, with right checksums around whatever they are told to hold."""

import contextlib
import hashlib
import struct
import zlib
from typing import NamedTuple

import numpy as np
from reference_decoder import container
from reference_decoder.errors import Rejected
from reference_decoder.header import Coder

SIGNATURE = b"PCAC\1"


class Vector(NamedTuple):
    name: str
    purpose: str
    data: bytes
    error: str | None = None
    reads: tuple[tuple[list[str], str | None], ...] = ()  # some attributes to read alone, and the error if any


def noise(seed, size=2000):
    return hashlib.shake_128(str(seed).encode()).digest(size)


# spec/container.md


def uint(*values):
    return b"".join(bytes([v]) if v < 128 else bytes([v & 127 | 128]) + uint(v >> 7) for v in values)


def blob(data):
    return uint(len(data)) + data


def listed(items):
    return uint(len(items)) + b"".join(items)


def real(*values):
    """Each as a binary64, unless it is already bytes."""
    return b"".join(value if isinstance(value, bytes) else struct.pack("<Bd", 7, value) for value in values)


def name(text):
    data = text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
    return uint(29 + len(data)) + data


def kind(dtype, *shape):
    """A `type`, with its shape spelled out."""
    byte = 3 << 5 | dtype.startswith(">") << 4 | container.DTYPES.index(dtype.lstrip(">"))
    return bytes([byte, len(shape)]) + uint(*shape)


def deflate(data):
    return zlib.compress(data, wbits=-15)


class Part(NamedTuple):
    tag: bytes
    payload: bytes
    entry: bytes = b""  # what its entry in the index has after `part_bytes`

    def __bytes__(self):
        covered = self.tag + blob(self.payload)
        return covered + struct.pack("<I", zlib.crc32(covered))


def header(
    count, attributes=(), positions=b"\x42", flags=b"\1\1", model=b"", steps=(), profile=0, settings=(), target=b"\0"
):
    """By default the positions are `u1`, and `flags` say that the colour range is 255 and the order is kept."""
    described = positions + listed([name(text) + each for text, each in attributes])
    rounding = listed([uint(field) + real(step) for field, step in steps])
    lossy = bytes([profile]) + real(*settings) + (target if profile else b"")
    return Part(b"HEAD", struct.pack("<Q", count) + flags + blob(model) + described + rounding + lossy)


def chunk(count, streams=(), fields=1, number=0, start=0, label=0, bounds=bytes(6)):
    """`streams` are (field, coder, data)."""
    described = listed([uint(coder * fields + field) + blob(data) for field, coder, data in streams])
    return Part(b"CHNK", uint(number, start, label, count) + described, uint(count) + bounds)


def order(count, chunks, labels, start=0):
    return Part(b"ORDR", uint(start, count) + bytes([chunks]) + deflate(labels), bytes([chunks]))


def meta(text, data=b""):
    text = text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
    return Part(b"meta", uint(len(text), len(data)) + deflate(text + data))


def index(*body):
    sizes = [len(bytes(part)) for part in body]
    entries = [part.tag + uint(size) + part.entry for part, size in zip(body, sizes, strict=True)]
    return Part(b"INDX", listed(entries) + listed([]) + struct.pack("<Q", sum(sizes)))


def parts(*all_parts):
    return SIGNATURE + b"".join(map(bytes, all_parts))


def file(head, *body, before=()):
    return parts(*before, head, *body, index(*body))


def one_chunk(count, streams, attributes=(), **keywords):
    """A file of one chunk, with true bounds if it decodes."""
    head, fields = header(count, attributes, **keywords), 1 + len(attributes)
    data = file(head, chunk(count, streams, fields))
    with contextlib.suppress(Rejected), np.errstate(invalid="ignore"):
        points = container.decode(data).positions.astype(float)
        points = points[np.isfinite(points).all(axis=1)]
        bounds = real(*points.min(axis=0), *points.max(axis=0)) if len(points) else real(1, 0, 0, 0, 0, 0)
        data = file(head, chunk(count, streams, fields, bounds=bounds))
    return data


# spec/columns.md and the pages around it. Parameters are strings of "0" and "1", in the order that they are read.


def param(width, value):
    return "".join(str(value >> at & 1) for at in range(width))


def number(*values):
    return "".join("1" + param(6, v.bit_length() - 1) + param(v.bit_length() - 1, v) if v else "0" for v in values)


def signed(*values):
    return number(*(2 * v if v >= 0 else -2 * v - 1 for v in values))


def float_param(value):
    return number(int.from_bytes(struct.pack(">d", value), "little"))


def stream(parameters, coded=b""):
    packed = int(parameters[::-1] or "0", 2).to_bytes(-(-len(parameters) // 8), "little")
    return b"\xff" * (len(packed) // 255) + bytes([len(packed) % 255]) + packed + coded


def lattice(origin=0, factor=1):
    return signed(origin) + number(factor - 1)


def context(search=0, stride=0, siblings=(), keys=()):
    return param(2, search) + number(stride) + "".join(param(2, len(each)) + number(*each) for each in (siblings, keys))


def plain(low=0, width=0):
    return param(3, 0) + signed(low) + number(width)


def numbers(low=-900, high=900, level=3, memory=0, strides=0, radix=2, digits=0, guide=0, radius=0.0, gain=0, **around):
    model = signed(low) + number(high - low) + param(6, level) + param(3, memory) + param(1, strides)
    model += signed(*[gain] * len(around.get("siblings", ()))) + param(1, radix == 10) + number(digits)
    return param(3, 1) + lattice() + context(**around) + model + param(2, guide) + float_param(radius) * (guide == 3)


def labels(size, table=None, others=None, **around):
    return param(3, 2) + param(5, size) + (table or plain(0, 9)) + context(**around) + (others or plain(-99, 4))


def ranks(size, table, places, excess):
    return param(3, 3) + number(size) + table + places + excess


def steps(tree):
    return param(3, 4) + tree


def runs(size, lengths, values):
    return param(3, 5) + number(size) + lengths + values


def signs(negative, sizes):
    return param(3, 6) + negative + sizes


def form(single=0, ordinal=0, factor=None, divisor=None, offset=None):
    reals = ("0" if value is None else "1" + float_param(value) for value in (factor, divisor, offset))
    return "1" + param(1, single) + param(1, ordinal) + "".join(reals)


def columns(*trees, needs=(), floats="", lanes=0, turn=0):
    """A field's head and columns. `floats` is the rest of the head, if the words are floats."""
    head = number(len(needs), *(back - 1 for back in needs)) + floats
    return head + number(lanes) + param(3, turn) * (len(trees) == 3) + "".join(trees)


def cube(bits=4, lanes=0, after=""):
    """The stream of integer positions that are scattered in a cube."""
    return 0, Coder.COLUMNS, stream(columns(*[plain(0, bits)] * 3, lanes=lanes) + after, noise("cube", 500))


def attribute(parameters, dtype="i8", shape=(), count=100, lanes=0, coded=None):
    """A file of scattered points with one attribute, whose stream is these parameters and, by default, noise."""
    own = 1, Coder.COLUMNS, stream(parameters, noise(parameters, 10 * count) if coded is None else coded)
    return one_chunk(count, [cube(lanes=lanes), own], [("a", kind(dtype, *shape))])


def lossy(streams, dtype="u1", shape=(3,), settings=(8, 3, 10, 5), count=40, **keywords):
    """A file of scattered points with these (coder, data) for colours: multiscale if there are only two settings."""
    own = [(1, coder, data) for coder, data in streams]
    keywords |= {"profile": len(settings) // 2, "settings": settings}
    return one_chunk(count, [cube(3), *own], [("colors", kind(dtype, *shape))], **keywords)


EMPTY_PAPER = ((Coder.PAPER_REFERENCES, b""), (Coder.PAPER_COEFFICIENTS, b""))
