"""The payloads of the header, a chunk and an order, as checked Python values."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.container import layout, limits
from pcac_plugin.container.deflate import deflate, inflate
from pcac_plugin.container.header import (
    COLOR_RANGE_CODES,
    HAS_PALETTE,
    KEEPS_ORDER,
    LOSSY_SPLATS,
    PROFILE_CODES,
    READER_ROUNDS,
    RESAMPLED,
    TARGET_CODES,
    Field,
    Header,
    LossyColor,
    Stream,
)
from pcac_plugin.model.errors import CorruptError

_REMEMBERED_HEADERS = 8  # the files of a data set nearly all have one, but for the count


class Chunk(NamedTuple):
    number: int
    start: int  # the index in the cloud of its group's first point
    label: int  # 0 if it is a group alone, else its place in the group, from 1
    points: int
    streams: list[Stream]


class Order(NamedTuple):
    """How the points of a group's chunks interleave."""

    start: int
    chunks: int
    labels: np.ndarray  # uint8: for each point, its chunk's label less 1

    def fits(self, chunks: Sequence[Any]) -> bool:
        """Whether these chunks have rising labels, and each as many points as have its label."""
        rising = all(a < b for a, b in itertools.pairwise((0, *(chunk.label for chunk in chunks), self.chunks + 1)))
        return rising and all(np.count_nonzero(self.labels == chunk.label - 1) == chunk.points for chunk in chunks)


def build_header(header: Header, count: int) -> bytes:
    return layout.build(layout.Count, count) + _build_description(header)


def parse_header(payload: bytes) -> tuple[Header, int]:
    """The header and the file's point count."""
    header = parse_description(payload[layout.Count.sizeof() :])
    return header, layout.parse(layout.Count, payload[: layout.Count.sizeof()], "the header")


@functools.lru_cache(_REMEMBERED_HEADERS)
def _build_description(header: Header) -> bytes:
    positions, *attributes = header.fields
    lossy = header.lossy._asdict() if header.lossy else dict.fromkeys(LossyColor._fields)
    setting = header.resample or header.splat_q
    steps = [(0, setting), *header.steps] if setting else header.steps
    return layout.build(
        layout.Header,
        {
            **lossy,
            "count": 0,
            "color_range": COLOR_RANGE_CODES[header.color_range],
            "points": _points_code(header),
            "model": bytes([len(header.model)]) + header.model + header.palette if header.palette else header.model,
            "positions": positions[1:],
            "attributes": [{"name": field.name, "type": field[1:]} for field in attributes],
            "steps": [{"field": field, "step": step} for field, step in steps],
            "profile": PROFILE_CODES[header.lossy.profile] if header.lossy else 0,
            "target": TARGET_CODES[header.target[0]] if header.target else 0,
            "wanted": header.target[1] if header.target else None,
        },
    )[layout.Count.sizeof() :]


def _points_code(header: Header) -> int:
    if header.resample or header.splat_q:
        return RESAMPLED if header.resample else LOSSY_SPLATS
    return KEEPS_ORDER * header.keep_order | READER_ROUNDS * header.reader_rounds | HAS_PALETTE * bool(header.palette)


@functools.lru_cache(_REMEMBERED_HEADERS)
def parse_description(description: bytes) -> Header:
    """All of a header's payload but its count."""
    parsed = layout.parse(layout.Header, bytes(layout.Count.sizeof()) + description, "the header")
    fields = (Field("positions", *parsed.positions), *(Field(each.name, *each.type) for each in parsed.attributes))
    limits.check_fields(fields)
    names = {field.name for field in fields[1:]}
    if fields[0].shape != (3,) or fields[0].dtype[1] not in "iuf":
        raise CorruptError(f"the header gives positions the type {fields[0].dtype} {fields[0].shape}")
    if len(names) != len(fields) - 1:
        raise CorruptError("the header names an attribute twice")
    steps = tuple((each.field, each.step) for each in parsed.steps)
    if not all(field < len(fields) and 0 < step < math.inf for field, step in steps):
        raise CorruptError("the header has a bad rounding step")
    reader_rounds = bool(parsed.points & READER_ROUNDS)
    if reader_rounds and (not steps or steps[0][0] or np.dtype(fields[0].dtype).itemsize > 8):
        raise CorruptError("the header asks for positions to be rounded, but has no step that can do it")
    settings, model, palette = {}, parsed.model, b""
    if parsed.points in (RESAMPLED, LOSSY_SPLATS):
        if not steps or steps[0][0]:
            raise CorruptError("the header lacks the step that the points were coded with")
        settings[parsed.points], steps = steps[0][1], steps[1:]
    if parsed.points & HAS_PALETTE:  # which is kept where release 1.0.0 can pass over it, to say what it lacks
        if not model or len(model) <= model[0]:
            raise CorruptError("the header lacks its palette")
        model, palette = model[1 : 1 + model[0]], model[1 + model[0] :]
    lossy = _parse_lossy(parsed, names) if parsed.profile else None
    target = (_meaning(TARGET_CODES, parsed.target), parsed.wanted) if parsed.target else None
    color_range, keep_order = _meaning(COLOR_RANGE_CODES, parsed.color_range), bool(parsed.points & KEEPS_ORDER)
    geometry = settings.get(RESAMPLED), reader_rounds, settings.get(LOSSY_SPLATS), palette
    return Header(fields, color_range, model, keep_order, lossy, steps, target, *geometry)


def _parse_lossy(parsed: Any, names: set[str]) -> LossyColor:
    if "colors" not in names:
        raise CorruptError("the header asks for lossy colour, but lists no colours")
    numbers = {name: parsed[name] for name in LossyColor._fields[1:] if parsed[name] is not None}
    for name, number in (*numbers.items(), ("its target", parsed.wanted)):
        if number is not None and not 0 < number < math.inf:
            raise CorruptError(f"the header gives {name} the value {number}")
    return LossyColor(_meaning(PROFILE_CODES, parsed.profile), **numbers)


def _meaning(codes: dict[Any, int], code: int) -> Any:
    return next(meaning for meaning in codes if codes[meaning] == code)


def stream_kind(field: int, coder: int, header: Header) -> int:
    """One number, and so usually one byte, for a field and a coder."""
    return int(coder) * len(header.fields) + field


def field_and_coder(kind: int, header: Header) -> tuple[int, int]:
    return kind % len(header.fields), kind // len(header.fields)


def build_chunk(chunk: Chunk, header: Header) -> bytes:
    streams = _stream_fields(chunk.streams, header)
    return layout.build(layout.Chunk, {**chunk._asdict(), "count": chunk.points, "streams": streams})


def parse_chunk(payload: bytes, header: Header, what: str) -> Chunk:
    parsed = layout.parse(layout.Chunk, payload, what)
    return Chunk(parsed.number, parsed.start, parsed.label, *_points_and_streams(parsed, header, what))


def build_overview(points: int, streams: list[Stream], header: Header) -> bytes:
    return layout.build(layout.Overview, {"count": points, "streams": _stream_fields(streams, header)})


def parse_overview(payload: bytes, header: Header, number: int) -> Chunk:
    """A part of the overview, as a chunk that has its number among those parts."""
    parsed = layout.parse(layout.Overview, payload, "the overview")
    return Chunk(number, 0, 0, *_points_and_streams(parsed, header, "the overview"))


def _stream_fields(streams: list[Stream], header: Header) -> list[dict[str, Any]]:
    return [{"kind": stream_kind(field, coder, header), "data": data} for field, coder, data in streams]


def _points_and_streams(parsed: Any, header: Header, what: str) -> tuple[int, list[Stream]]:
    check_chunk_points(parsed["count"], limits.point_bytes(header.fields), what)
    return parsed["count"], [Stream(*field_and_coder(stream.kind, header), stream.data) for stream in parsed.streams]


def check_chunk_points(points: int, point_bytes: int, what: str) -> None:
    most = min(limits.MAX_CHUNK_POINTS, limits.MAX_CHUNK_BYTES // point_bytes)
    if not 1 <= points <= most:
        raise CorruptError(f"{what} claims {points:,} points, where a chunk holds 1 to {most:,}")


def build_order(order: Order) -> bytes:
    powers = _powers(order.chunks)
    digits = np.pad(order.labels, (0, -len(order.labels) % len(powers))).reshape(-1, len(powers))
    packed = np.add.reduce([digits[:, place] * power for place, power in enumerate(powers)], dtype=np.uint8)
    fields = {**order._asdict(), "count": len(order.labels), "labels": deflate([packed.tobytes()])}
    return layout.build(layout.Order, fields)


def parse_order(payload: bytes, what: str) -> Order:
    parsed = layout.parse(layout.Order, payload, what)
    count, chunks = parsed["count"], parsed.chunks
    if not 2 <= chunks <= limits.MAX_GROUP_CHUNKS or count > chunks * limits.MAX_CHUNK_POINTS:
        raise CorruptError(f"{what} claims {count:,} points in {chunks} chunks")
    powers = _powers(chunks)
    packed = np.frombuffer(inflate(parsed.labels, -(-count // len(powers)), what), np.uint8)
    digits = np.arange(256, dtype=np.uint8)[:, None] // np.array(powers, np.uint8) % chunks
    return Order(parsed.start, chunks, digits.take(packed, axis=0).ravel()[:count])


def _powers(base: int) -> list[int]:
    """The place values of as many digits as fit in a byte."""
    return [base**place for place in range(8) if base ** (place + 1) <= 256]
