"""A file's table of contents, found from its header and its index alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from pcac_plugin.container import layout, limits, payloads
from pcac_plugin.container.header import Header
from pcac_plugin.container.source import Part, Source
from pcac_plugin.model.bounds import Box
from pcac_plugin.model.errors import CorruptError, FrameChoiceError, UnsupportedError

NO_BOUNDS = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)

_BODY_BYTES = layout.Index.body_bytes.subcon
_TAIL_BYTES = _BODY_BYTES.sizeof() + layout.CHECKSUM_BYTES


class Parts(Protocol):
    """What holds the parts of a cloud: a file, or one frame of a file."""

    def payload(self, tag: bytes, offset: int, size_bytes: int, what: str) -> bytes: ...


class Place(NamedTuple):
    """Where a part lies."""

    tag: bytes
    offset: int
    size_bytes: int

    def read(self, source: Parts, what: str | None = None) -> bytes:
        """The part's payload."""
        return source.payload(*self, what or f"the {self.tag.decode('latin-1')!r} part")


class ChunkEntry(NamedTuple):
    place: Place
    number: int
    start: int
    label: int
    points: int
    bounds: Box | None

    def read(self, source: Parts, header: Header) -> payloads.Chunk:
        what = f"chunk {self.number}"
        chunk = payloads.parse_chunk(self.place.read(source, what), header, what)
        if chunk[:4] != (self.number, self.start, self.label, self.points):
            raise CorruptError(f"{what} is not the chunk that the index describes")
        return chunk


@dataclass
class Group:
    """A run of the cloud's points: one chunk, or several whose points interleave as `order` says."""

    start: int
    order: Place | None = None
    chunks: list[ChunkEntry] = field(default_factory=list)

    def read_order(self, source: Parts) -> payloads.Order | None:
        if self.order is None:
            return None
        what = f"the order of chunks {self.chunks[0].number} to {self.chunks[-1].number}"
        order = payloads.parse_order(self.order.read(source, what), what)
        if (order.start, order.chunks) != (self.start, len(self.chunks)) or not order.fits(self.chunks):
            raise CorruptError(f"{what} does not fit them")
        return order


@dataclass(frozen=True)
class Contents:
    header: Header
    count: int
    groups: list[Group]
    optional: list[Place]
    totals: dict[tuple[int, int], int]  # bytes, by field and coder

    @property
    def chunks(self) -> list[ChunkEntry]:
        return [chunk for group in self.groups for chunk in group.chunks]

    @property
    def overview(self) -> list[Place]:
        """Its parts, the coarsest first."""
        return [place for place in self.optional if place.tag == layout.OVERVIEW]


def leading_parts(source: Source) -> Iterator[Part]:
    """The parts up to and including the header."""
    source.check_signature()
    offset, tag = len(layout.SIGNATURE), b""
    while tag != layout.HEADER:
        part = source.part(offset, "the header")
        offset, tag = part.end, part.tag
        if tag == layout.FRAMES:
            raise FrameChoiceError("it holds frames; choose one with frame=")
        if tag != layout.HEADER:
            _check_optional(tag)
        yield part


def read_contents(source: Source) -> Contents:
    *before, head = leading_parts(source)
    header, count = payloads.parse_header(head.payload)
    index = read_index(source, head.end)
    optional = [Place(part.tag, part.offset, part.end - part.offset) for part in before]
    totals = {payloads.field_and_coder(total.kind, header): total.stream_bytes for total in index.totals}
    return contents_from(header, count, index.entries, head.end, optional, totals)


def contents_from(
    header: Header,
    count: int,
    entries: list[Any],
    offset: int,
    optional: list[Place],
    totals: dict[tuple[int, int], int],
) -> Contents:
    """The contents whose body starts at `offset`, after the `optional` parts."""
    groups = _groups(entries, offset, header, optional)
    contents = Contents(header, count, groups, optional, totals)
    if (listed := sum(chunk.points for chunk in contents.chunks)) != count:
        raise CorruptError(f"the header claims {count:,} points, but the index lists {listed:,}")
    return contents


def read_index(source: Source, body_offset: int) -> Any:
    tail_offset = source.size_bytes - _TAIL_BYTES
    offset = body_offset + layout.parse(_BODY_BYTES, source.read(tail_offset, _BODY_BYTES.sizeof()), "the index")
    if offset >= tail_offset:
        raise CorruptError("the file is cut short, or its end is damaged: there is no index")
    what = "the index at the end of the file"
    if source.read(offset, len(layout.INDEX)) != layout.INDEX:  # before reading what may be most of the file
        raise CorruptError(f"{what} is damaged or cut short")
    index = layout.parse(layout.Index, source.part(offset, what, source.size_bytes - offset).payload, what)
    if body_offset + sum(entry.part_bytes for entry in index.entries) != offset:
        raise CorruptError("the index does not account for the file's bytes")
    return index


def _groups(entries: list[Any], offset: int, header: Header, optional: list[Place]) -> list[Group]:
    """Sort the entries into groups of chunks, and add the others to `optional`."""
    groups: list[Group] = []
    point_bytes = limits.point_bytes(header.fields)
    number = start = awaited = 0  # `awaited` chunks are yet to join the last group
    for entry in entries:
        place = Place(entry.tag, offset, entry.part_bytes)
        offset += entry.part_bytes
        if entry.tag == layout.ORDER:
            if awaited or not 2 <= entry.chunks <= limits.MAX_GROUP_CHUNKS:
                raise CorruptError("the index lists an order without its chunks")
            groups.append(Group(start, place))
            awaited = entry.chunks
        elif entry.tag == layout.CHUNK:
            payloads.check_chunk_points(entry["count"], point_bytes, f"chunk {number}")
            if not awaited:
                groups.append(Group(start))
            group, box = groups[-1], Box(tuple(entry.bounds[:3]), tuple(entry.bounds[3:]))
            label = len(group.chunks) + 1 if awaited else 0
            bounds = box if box.touches(box) else None
            group.chunks.append(ChunkEntry(place, number, group.start, label, entry["count"], bounds))
            number, start, awaited = number + 1, start + entry["count"], max(awaited - 1, 0)
        else:
            _check_optional(entry.tag)
            optional.append(place)
    if awaited:
        raise CorruptError("the index lists an order without its chunks")
    return groups


def _check_optional(tag: bytes) -> None:
    check_known(tag)
    if layout.is_required(tag):
        raise CorruptError(f"a {tag.decode()} part is out of place")


def check_known(tag: bytes) -> None:
    if layout.is_required(tag) and tag not in layout.TAGS + layout.FRAME_TAGS:
        raise UnsupportedError(f"the file needs a {tag.decode('latin-1')!r} part, which this release does not know")
