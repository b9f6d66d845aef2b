"""container.md: the file, its parts and its metadata."""

import json
import math
import re
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import construct as cs
import numpy as np

from reference_decoder import chunk, models, prediction
from reference_decoder.entropy import Array
from reference_decoder.errors import Corrupt, Limit, Unsupported, require
from reference_decoder.header import Settings
from reference_decoder.scalars import Real, Uint, parse, read_as


class Cloud(NamedTuple):
    positions: Array
    attributes: dict[str, Array]
    metadata: dict
    color_range: int


def decode(
    data: bytes,
    model_folder: Path = models.PUBLISHED,
    max_bytes: int | None = None,
    attributes: list[str] | None = None,
) -> Cloud:
    """The whole cloud, or its positions and the named attributes."""
    parts = list(checked_parts(data))
    head, body, index = _arrange(parts)
    max_bytes = default_max_bytes(len(data)) if max_bytes is None else max_bytes
    return decode_parts(head.payload, body, _entries(index.payload, body), parts, model_folder, max_bytes, attributes)


def default_max_bytes(file_bytes: int) -> int:
    return 2**30 + 1000 * file_bytes


def decode_parts(
    head: bytes,
    body: list["CheckedPart"],
    entries: list[cs.Container],
    parts: list["CheckedPart"],
    model_folder: Path,
    max_bytes: int,
    attributes: list[str] | None = None,
    previous: Cloud | None = None,
) -> Cloud:
    """A cloud from its header's payload, its body with their entries, all its parts, and any frame before it."""
    header = read_header(head)
    require(header.count * header.point_bytes <= max_bytes, f"the points need over {max_bytes} bytes", Limit)
    chunks = sum(part.tag == b"CHNK" for part in body)
    require(1024 * chunks * len(header.types) <= max_bytes, "too many fields in too many chunks", Limit)
    metadata = _metadata(parts, max_bytes)

    described = [(name, *kind) for name, kind in zip(header.names, header.types, strict=True)]
    lossy = header.profile, header.q, header.r, header.alpha, header.beta
    settings = Settings(described, header.full_color, *lossy, header.model, model_folder, header.palette)
    wanted = [at for at, name in enumerate(header.names) if not at or attributes is None or name in attributes]
    fields = {at: np.empty((header.count, *header.types[at][1]), header.types[at][0]) for at in wanted}
    for rows, found in _place_chunks(body, entries, header):
        streams = [(*divmod(stream.kind, len(described)), stream.data) for stream in found.streams]
        decoded = prediction.decode(streams, found.count, settings, set(wanted), previous)
        if header.points in (8, 9):
            decoded[0] = chunk.rounded(decoded[0], header.steps[0].step)
        for at in wanted:
            fields[at][rows] = decoded[at]
    return Cloud(fields[0], {header.names[at]: fields[at] for at in wanted[1:]}, metadata, header.full_color)


# Types

USUAL_NAMES = (
    *("colors", "normals", "alpha", "intensity", "covariances", "curvature", "label", "ring", "f_dc", "f_rest"),
    *("opacity", "scale", "rot", "return_number", "number_of_returns", "scan_direction_flag", "edge_of_flight_line"),
    *("classification", "synthetic", "key_point", "withheld", "overlap", "scanner_channel", "scan_angle_rank"),
    *("scan_angle", "user_data", "point_source_id", "gps_time", "nir"),
)
DTYPES = ("b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", "f16", "c32")


def as_text(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        raise Corrupt(f"malformed text: {error}") from None


def _type(found: cs.Container) -> tuple[np.dtype, tuple[int, ...]]:
    form, name = found.byte >> 5, DTYPES[found.byte & 15]
    require(form <= 3, f"shape form {form}", Unsupported)
    shape = ((), (1,), (3,), tuple(found.sides or ()))[form]
    require(len(shape) <= 31, f"a shape has rank {len(shape)}", Limit)
    require(math.prod(side or 1 for side in shape) <= 2**26, "a shape is too large", Limit)
    try:
        return np.dtype((">" if found.byte & 16 else "<") + name), shape
    except TypeError:
        raise Unsupported(f"this machine has no dtype {name}") from None


Tag = cs.Bytes(4)
Blob = cs.Prefixed(Uint, cs.GreedyBytes)
Name = read_as(
    cs.Struct(v=Uint, text=cs.If(cs.this.v >= 29, cs.Bytes(cs.this.v - 29))),
    lambda found: USUAL_NAMES[found.v] if found.v < 29 else as_text(found.text),
)
Type = read_as(cs.Struct(byte=cs.Byte, sides=cs.If(cs.this.byte >> 5 == 3, cs.PrefixedArray(cs.Byte, Uint))), _type)

# Structures

FULL_COLORS = {0: 1, 1: 255, 2: 65535} | {bits: 2**bits - 1 for bits in range(9, 15)}


def code(name: str, known: Container[int]) -> cs.Construct:
    """A byte whose other values are unsupported, whatever follows them."""
    return cs.Byte * (lambda value, _: require(value in known, f"{name} {value}", Unsupported))


Part = cs.Struct(covered=cs.RawCopy(cs.Struct(tag=Tag, payload=Blob)), checksum=cs.Int32ul)
Header = cs.Struct(
    count=cs.Int64ul,
    color_range=code("color_range", FULL_COLORS),
    points=code("points", (0, 1, 4, 8, 9, 16, 32, 33)),
    model=Blob,
    positions=Type,
    attributes=cs.PrefixedArray(Uint, cs.Struct(name=Name, type=Type)),
    steps=cs.PrefixedArray(Uint, cs.Struct(field=Uint, step=Real)),
    profile=code("profile", (0, 1, 2, 4)),
    q=cs.If(cs.this.profile > 0, Real),
    r=cs.If(cs.this.profile > 0, Real),
    alpha=cs.If(cs.this.profile == 2, Real),
    beta=cs.If(cs.this.profile == 2, Real),
    target=cs.If(cs.this.profile > 0, code("target", (0, 1, 2))),
    wanted=cs.If(cs.this.target, Real),
)
Chunk = cs.Struct(
    number=Uint, start=Uint, label=Uint, count=Uint, streams=cs.PrefixedArray(Uint, cs.Struct(kind=Uint, data=Blob))
)
Order = cs.Struct(start=Uint, count=Uint, chunks=cs.Byte, labels=cs.GreedyBytes)
Entry = cs.Struct(
    tag=Tag,
    part_bytes=Uint,
    chunks=cs.If(cs.this.tag == b"ORDR", cs.Byte),
    count=cs.If(cs.this.tag == b"CHNK", Uint),
    bounds=cs.If(cs.this.tag == b"CHNK", Real[6]),
)
Index = cs.Struct(
    entries=cs.PrefixedArray(Uint, Entry),
    totals=cs.PrefixedArray(Uint, cs.Struct(kind=Uint, stream_bytes=Uint)),
    body_bytes=cs.Int64ul,
)
Embedding = cs.Struct(model=Blob, code=cs.GreedyBytes)
Value = cs.Struct(text_bytes=Uint, data_bytes=Uint, packed=cs.GreedyBytes)


def _inflate(packed: bytes, size: int) -> bytes:
    inflater = zlib.decompressobj(wbits=-15)
    try:
        data = inflater.decompress(packed, size + 1)
    except zlib.error as error:
        raise Corrupt(f"a DEFLATE stream is malformed: {error}") from None
    require(len(data) == size and inflater.eof and not inflater.unused_data, "a DEFLATE stream has the wrong size")
    return data


# The file


class CheckedPart(NamedTuple):
    tag: bytes
    payload: bytes
    part_bytes: int


def check_signature(data: bytes) -> None:
    require(len(data) >= 5 and data.startswith(b"PCAC"), "not a .pcac file")
    require(data[4] == 1, f"version {data[4]}", Unsupported)


def check_known(tag: bytes) -> None:
    known = tag[:1].islower() or tag in (b"HEAD", b"CHNK", b"ORDR", b"INDX")
    require(known, f"required part {tag!r}", Unsupported)


def checked_parts(data: bytes) -> Iterator[CheckedPart]:
    check_signature(data)
    for part in parse(cs.GreedyRange(Part), data[5:], "the last part"):
        covered = part.covered
        require(zlib.crc32(covered.data) == part.checksum, f"the part at byte {5 + covered.offset1} fails its checksum")
        yield CheckedPart(covered.value.tag, covered.value.payload, covered.length + 4)


def _arrange(parts: list[CheckedPart]) -> tuple[CheckedPart, list[CheckedPart], CheckedPart]:
    """The header, the body and the index."""
    required = [part for part in parts if not part.tag[:1].islower()]
    for part in required:
        check_known(part.tag)
    in_place = re.fullmatch(b"HEAD(CHNK|ORDR)*INDX", b"".join(part.tag for part in required))
    require(in_place and parts[-1].tag == b"INDX", "a required part is missing or out of place")
    head = parts.index(required[0])
    return parts[head], parts[head + 1 : -1], parts[-1]


def read_header(payload: bytes) -> cs.Container:
    """The Header, with the `names` and `types` of all fields, `point_bytes` and `full_color`."""
    header = parse(Header, payload, "the header")
    header.palette = b""
    if header.points >= 32:
        require(len(header.model) > 0 and len(header.model) > header.model[0], "the palette is missing")
        end = 1 + header.model[0]
        header.model, header.palette = header.model[1:end], header.model[end:]
    header.full_color = FULL_COLORS[header.color_range]
    header.names = [None] + [attribute.name for attribute in header.attributes]
    header.types = [header.positions] + [attribute.type for attribute in header.attributes]
    header.point_bytes = sum(dtype.itemsize * math.prod(shape) for dtype, shape in header.types)
    require(len(header.types) <= 2**14, "too many fields", Limit)
    require(header.point_bytes <= 2**26, "a point is too large", Limit)
    require(header.positions[0].kind in "iuf" and header.positions[1] == (3,), "the positions have the wrong type")
    require(len(set(header.names)) == len(header.names), "two attributes have one name")
    require(header.profile == 0 or "colors" in header.names, "there is a profile but no colours")
    require(all(step.field < len(header.types) for step in header.steps), "a step is for no field")
    require(header.points not in (4, 16) or (header.steps and header.steps[0].field == 0), "a step is missing")
    can_round = header.steps and header.steps[0].field == 0 and header.positions[0].itemsize <= 8
    require(header.points not in (8, 9) or can_round, "the positions cannot be rounded")
    settings = [
        header.q,
        header.r,
        header.alpha,
        header.beta,
        header.wanted,
        *(step.step for step in header.steps),
    ]
    require(all(value is None or 0 < value < math.inf for value in settings), "a setting is not finite and above 0")
    return header


def _entries(payload: bytes, body: list[CheckedPart]) -> list[cs.Container]:
    index = parse(Index, payload, "the index")
    listed = [(entry.tag, entry.part_bytes) for entry in index.entries]
    require(listed == [(part.tag, part.part_bytes) for part in body], "the index does not list the body")
    require(index.body_bytes == sum(part.part_bytes for part in body), "the index has the wrong body_bytes")
    return index.entries


# The points


def _place_chunks(
    body: list[CheckedPart], entries: list[cs.Container], header: cs.Container
) -> list[tuple[Array, cs.Container]]:
    """Each chunk, after the rows of the cloud that its points are."""
    placed: list[tuple[Array, cs.Container]] = []
    awaited: list[tuple[int, Array]] = []  # the label and rows of the group's chunks still to come
    start = end = 0
    for part, entry in zip(body, entries, strict=True):
        if part.tag == b"ORDR":
            order = parse(Order, part.payload, "an order")
            require(not awaited, "an order interrupts a group")
            start, end = end, end + order.count
            require((order.start, order.chunks) == (start, entry.chunks), "an order disagrees with the index")
            require(end <= header.count, "an order has too many points")
            labels = _labels(order)
            awaited = [(label, start + np.flatnonzero(labels == label)) for label in range(1, order.chunks + 1)]
        elif part.tag == b"CHNK":
            found = parse(Chunk, part.payload, "a chunk")
            require(
                1 <= found.count <= 2**19 and found.count * header.point_bytes <= 2**26, "a chunk's size is illegal"
            )
            if not awaited:
                start, end = end, end + found.count
                awaited = [(0, np.arange(start, end))]
            label, rows = awaited.pop(0)
            require((found.number, found.start, found.label) == (len(placed), start, label), "a chunk is misplaced")
            require(found.count == entry.count == len(rows), "a chunk has the wrong count")
            placed.append((rows, found))
    require(not awaited and end == header.count, "the chunks do not hold the header's count")
    return placed


def _labels(order: cs.Container) -> Array:
    k = order.chunks
    require(2 <= k <= 8, f"a group has {k} chunks")
    n = max(n for n in range(9) if k**n <= 256)
    packed = np.frombuffer(_inflate(order.labels, -(-order.count // n)), np.uint8)
    return 1 + (packed[:, None] // k ** np.arange(n) % k).ravel()[: order.count]


# Metadata


def _metadata(parts: list[CheckedPart], max_bytes: int) -> dict:
    first = {part.tag: part.payload for part in reversed(parts)}
    metadata = {}
    if b"meta" in first:
        value = parse(Value, first[b"meta"], "the metadata")
        require(32 * value.text_bytes + value.data_bytes <= max_bytes, "the metadata is too large", Limit)
        unpacked = _inflate(value.packed, value.text_bytes + value.data_bytes)
        reader = ValueReader(unpacked[value.text_bytes :])
        metadata = reader.value(_json(as_text(unpacked[: value.text_bytes])))
        require(isinstance(metadata, dict), "the metadata is not a dictionary")
        require(not reader.data, "the metadata has data left over")
    if b"embd" in first:
        embedding = parse(Embedding, first[b"embd"], "the embedding")
        metadata["embedding"] = {"model": embedding.model, "code": embedding.code}
    return metadata


def _json(text: str) -> Any:
    """An object comes back as a tuple of its members."""
    try:
        return json.loads(text, object_pairs_hook=tuple, parse_constant=lambda word: require(False, f"JSON has {word}"))
    except ValueError as error:
        raise Corrupt(f"the metadata is not JSON: {error}") from None
    except RecursionError:
        raise Limit("the metadata is nested too deeply") from None


def _is_count(*numbers: object) -> bool:
    return all(type(number) is int and number >= 0 for number in numbers)


def _spelled_dtype(text: object) -> np.dtype:
    kinds = "|".join(DTYPES) + r"|[SU][1-9][0-9]*|[Mm]8(\[\w+\])?"
    require(isinstance(text, str) and re.fullmatch(f"[<>|]({kinds})", text), "the metadata has an unknown dtype")
    try:
        return np.dtype(text)
    except (TypeError, ValueError):
        raise Corrupt("the metadata has an unknown dtype") from None


class ValueReader:
    def __init__(self, data: bytes) -> None:
        self.data = memoryview(data)

    def take(self, size: int) -> bytes:
        require(size <= len(self.data), "the metadata has too little data")
        taken, self.data = self.data[:size], self.data[size:]
        return bytes(taken)

    def value(self, text: Any, depth: int = 0) -> Any:
        require(depth <= 100, "the metadata is nested too deeply", Limit)
        if isinstance(text, list):
            return [self.value(item, depth + 1) for item in text]
        match text:
            case (("dict", list(items)),) if len(items) % 2 == 0:
                return self.dictionary(self.value(items, depth))
            case (("tuple", list(items)),):
                return tuple(self.value(items, depth))
            case (("bytes", size),) if _is_count(size):
                return self.take(size)
            case (("float", int(8)),):
                return cs.Float64l.parse(self.take(8))
            case (("scalar", dtype),):
                return self.array(_spelled_dtype(dtype), [], 0, 0)[()]
            case (("array", [dtype, list(shape), repeats, lag]),) if _is_count(*shape, repeats, lag):
                return self.array(_spelled_dtype(dtype), shape, repeats, lag)
        require(not isinstance(text, tuple), "the metadata has an unknown object")
        return text

    def dictionary(self, items: list) -> dict:
        try:
            return dict(zip(items[0::2], items[1::2], strict=True))
        except TypeError:
            raise Corrupt("a key contains a list, a dictionary or an array") from None

    def array(self, dtype: np.dtype, shape: list[int], repeats: int, lag: int) -> Array:
        count, width = math.prod(shape), dtype.itemsize
        legal = repeats <= 1 and lag <= 255 if dtype.kind in "iu" else repeats == lag == 0
        require(legal and len(shape) <= 64 and count <= len(self.data), "the metadata has an illegal array")
        require(math.prod(side or 1 for side in shape) * width < 2**63, "the metadata has an illegal array")
        back = self.take(count) if repeats else bytes(count)
        items = np.frombuffer(self.take(width * back.count(0)), np.uint8).reshape(width, -1).T.tobytes()
        fresh = np.frombuffer(items, dtype)
        if dtype.kind == "U":
            require(np.all(fresh.view(dtype.str[0] + "u4") <= 0x10FFFF), "an array has an illegal code point")
        if lag:
            z = np.frombuffer(items, f"<u{width}")
            fresh = np.where(z % 2, ~(z // 2), z // 2)
            for start in range(lag):
                fresh[start::lag] = np.cumsum(fresh[start::lag], dtype=fresh.dtype)
        source = np.cumsum(np.frombuffer(back, np.uint8) == 0) - 1  # which fresh value each value is
        for i in np.flatnonzero(list(back)):
            require(back[i] <= i, "an array repeats a value before its first")
            source[i] = source[i - back[i]]
        return fresh[source].astype(dtype).reshape(shape)
