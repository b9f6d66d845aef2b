"""The structures of a file, as `construct` definitions. The tables of spec/container.md are tested against them."""

from __future__ import annotations

import io
import zlib
from typing import Any

import construct as cs
from construct import this

from pcac_plugin.container.header import (
    COLOR_RANGE_CODES,
    POINTS_CODES,
    PROFILE_CODES,
    TARGET_CODES,
)
from pcac_plugin.container.records import ListOf, Record, Repeated
from pcac_plugin.container.scalars import Blob, Code, Name, Real, Type, Uint
from pcac_plugin.model.errors import CorruptError

MAGIC = b"PCAC"
VERSION = 1

# A reader must know every part whose tag starts with a capital.
HEADER, CHUNK, ORDER, INDEX = b"HEAD", b"CHNK", b"ORDR", b"INDX"
EMBEDDING, METADATA, SPARE_HEADER, PADDING = b"embd", b"meta", b"head", b"padd"
OVERVIEW = b"over"
TAGS = (HEADER, CHUNK, ORDER, INDEX, EMBEDDING, METADATA, SPARE_HEADER, PADDING, OVERVIEW)
FRAMES, FRAME, FRAME_INDEX = FRAME_TAGS = b"FRMS", b"FRAM", b"FIDX"  # the parts of a file of frames
NO_TIME, NANOSECONDS, DATE = CLOCKS = 0, 1, 2

Tag = cs.Bytes(4)
Signature = Record("magic" / Tag, "version" / cs.Byte)
PartStart = Record("tag" / Tag, "payload_bytes" / Uint)
Checksum = cs.Int32ul
Count = cs.Int64ul  # of fixed width, so that a streaming writer can fill it in last

Attribute = Record("name" / Name, "type" / Type)
Step = Record("field" / Uint, "step" / Real)
Header = Record(
    "count" / Count,
    "color_range" / Code("color_range", COLOR_RANGE_CODES.values()),
    "points" / Code("points", POINTS_CODES),
    "model" / Blob,
    "positions" / Type,
    "attributes" / ListOf(Attribute),
    "steps" / ListOf(Step),
    "profile" / Code("profile", [0, *PROFILE_CODES.values()]),
    "q" / cs.If(this.profile > 0, Real),
    "r" / cs.If(this.profile > 0, Real),
    "alpha" / cs.If(this.profile == PROFILE_CODES["paper"], Real),
    "beta" / cs.If(this.profile == PROFILE_CODES["paper"], Real),
    "target" / cs.If(this.profile > 0, Code("target", [0, *TARGET_CODES.values()])),
    "wanted" / cs.If(this.target, Real),
)

Stream = Record("kind" / Uint, "data" / Blob)
Chunk = Record(
    "number" / Uint,
    "start" / Uint,
    "label" / Uint,
    "count" / Uint,
    "streams" / ListOf(Stream),
)
Overview = Record("count" / Uint, "streams" / ListOf(Stream))
Order = Record("start" / Uint, "count" / Uint, "chunks" / cs.Byte, "labels" / cs.GreedyBytes)

Entry = Record(
    "tag" / Tag,
    "part_bytes" / Uint,
    "chunks" / cs.If(this.tag == ORDER, cs.Byte),
    "count" / cs.If(this.tag == CHUNK, Uint),
    "bounds" / cs.If(this.tag == CHUNK, Repeated(6, Real)),
)
Total = Record("kind" / Uint, "stream_bytes" / Uint)
Index = Record(
    "entries" / ListOf(Entry),
    "totals" / ListOf(Total),
    "body_bytes" / cs.Int64ul,
)

Embedding = Record("model" / Blob, "code" / cs.GreedyBytes)
Value = Record("text_bytes" / Uint, "data_bytes" / Uint, "packed" / cs.GreedyBytes)

PREDICTED, REFERENCE = 1, 2  # bits of `links`: the frame uses the one before, and the next may use it
FrameLabel = Record(
    "number" / Uint,
    "links" / Code("kind of frame", range(PREDICTED + REFERENCE + 1)),
    "count" / Uint,
    "clock" / Code("clock", CLOCKS),
    "time" / cs.If(this.clock > 0, cs.Int64sl),
    "name" / Blob,
)
Frame = Record("label" / FrameLabel, "header" / Blob, "entries" / ListOf(Entry), "payloads" / cs.GreedyBytes)
FrameIndex = Record("frames" / Blob, "labels" / Blob, "index_bytes" / cs.Int32ul)

SIGNATURE = Signature.build({"magic": MAGIC, "version": VERSION})
PART_START_BYTES = Tag.sizeof() + 9  # at most
CHECKSUM_BYTES = Checksum.sizeof()


def parse(structure: cs.Construct, data: bytes, what: str) -> Any:
    """Parse all of `data`, or raise CorruptError about `what`."""
    stream = io.BytesIO(data)
    try:
        parsed = structure._parse(stream, None, "")
    except (cs.ConstructError, UnicodeDecodeError) as error:
        raise CorruptError(f"{what} is malformed: {str(error).splitlines()[-1]}") from None
    if stream.tell() != len(data):
        raise CorruptError(f"{what} has bytes left over")
    return parsed


def build(structure: cs.Construct, value: Any) -> bytes:
    stream = io.BytesIO()
    structure._build(value, stream, None, "")
    return stream.getvalue()


def build_part(tag: bytes, payload: bytes) -> bytes:
    start = build(PartStart, {"tag": tag, "payload_bytes": len(payload)})
    return b"".join((start, payload, build(Checksum, zlib.crc32(payload, zlib.crc32(start)))))


def is_required(tag: bytes) -> bool:
    return not tag[:1].islower()
