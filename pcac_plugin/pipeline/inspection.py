"""What is sound in a damaged file, found by decoding all of it."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcac_plugin.container import layout, limits, payloads
from pcac_plugin.container.header import Header
from pcac_plugin.container.index import ChunkEntry, Contents, Group, Place, read_contents
from pcac_plugin.container.payloads import Chunk, Order
from pcac_plugin.container.source import Source
from pcac_plugin.model.bounds import bounds_of
from pcac_plugin.model.errors import CorruptError, DataLossError
from pcac_plugin.model.selection import indexed_elements, select_metadata, without_elements, without_layout
from pcac_plugin.pipeline import codec
from pcac_plugin.pipeline.reader import unpack_metadata
from pcac_plugin.runtime.tasks import Progress, run_in_order


def unplaced_points(source: Source, places: list[Place]) -> int:
    """The points of the sound chunks of a file whose header cannot be used."""
    chunks = (place.read(source) for place in places if place.tag == layout.CHUNK)
    return sum(layout.parse(layout.Chunk, payload, "a chunk")["count"] for payload in chunks)


def _header_offset(places: list[Place], header: Place) -> int:
    """Where the header is or, if only its spare copy is sound, was: after the embedding, if there is one."""
    if header.tag == layout.HEADER:
        return header.offset
    return places[0].offset + places[0].size_bytes if places[0].tag == layout.EMBEDDING else len(layout.SIGNATURE)


def _try_decoding(place: Place, chunk: Chunk, header: Header) -> ChunkEntry | CorruptError:
    try:
        decoded = codec.decode_piece(chunk, header, [field.name for field in header.fields[1:]])
    except CorruptError as error:
        return error
    return ChunkEntry(place, chunk.number, chunk.start, chunk.label, chunk.points, bounds_of(decoded.cloud.positions))


class Inspection:
    """A file's `header`, its sound `groups` of chunks, and the `metadata` that is true of those."""

    def __init__(
        self,
        source: Source,
        places: list[Place],
        threads: int | None,
        progress: Progress | None,
        max_bytes: float | None,
    ) -> None:
        self.source, self._places = source, places
        self.lost_metadata = False
        self._allowed_bytes = limits.allowed_bytes(source.size_bytes, max_bytes)
        self._problems: list[str] = []
        self._order_lost = False
        self._ends_sound = False  # whether the last sound chunk is known to be the file's last
        self._contents: Contents | None = None
        headers = self._parts(layout.HEADER) or self._parts(layout.SPARE_HEADER)
        with self._noting() if headers else contextlib.nullcontext():  # without a header, let it say what is wrong
            if headers and source.read(0, len(layout.SIGNATURE)) != layout.SIGNATURE:
                raise CorruptError("the signature at the start of the file is damaged")
            self._contents = read_contents(source)
        self.header, self.count = payloads.parse_header(headers[0].read(source, "the header"))
        self._header_offset, self._header_bytes = _header_offset(places, headers[0]), headers[0].size_bytes
        self._sound = list(self._decode(threads, progress))
        self.lost_points = self.count - sum(entry.points for entry in self._sound)
        self.groups = list(self._group())
        self.metadata = self._surviving(self._read_metadata())

    @property
    def bad_chunks(self) -> tuple[int, ...]:
        numbers = {entry.number for entry in self._sound}
        at_least = max(numbers, default=-1) + 1 + (self.lost_points > 0 and not self._ends_sound)
        return tuple(sorted(set(range(len(self._contents.chunks) if self._contents else at_least)) - numbers))

    @property
    def problems(self) -> list[str]:
        where = f"chunk{'s' * (len(self.bad_chunks) > 1)} {', '.join(map(str, self.bad_chunks))}"
        losses = [f"{self.lost_points:,} of {self.count:,} points are lost, in {where}"] if self.lost_points else []
        return [*losses, *dict.fromkeys(self._problems)]

    @property
    def overview(self) -> list[Place]:
        """Its sound parts."""
        return self._parts(layout.OVERVIEW)

    def surviving_labels(self, group: Group) -> np.ndarray:
        """For each point that the group had, its chunk's place among the sound ones, or -1."""
        order = self._order(group.order) if group.order else None
        if order is None:
            return np.zeros(sum(entry.points for entry in group.chunks), np.int8)
        places = np.full(order.chunks, -1, np.int8)
        places[[entry.label - 1 for entry in group.chunks]] = range(len(group.chunks))
        return places[order.labels]

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except CorruptError as error:
            self._problems.append(str(error))

    def _parts(self, tag: bytes) -> list[Place]:
        return [place for place in self._places if place.tag == tag]

    def _order(self, place: Place) -> Order | None:
        with self._noting():
            return payloads.parse_order(place.read(self.source), f"the order at byte {place.offset:,}")
        return None

    def _chunks(self) -> Iterator[tuple[Place, Chunk]]:
        """Those that are well formed and can be this file's."""
        listed = {entry.place: entry for entry in self._contents.chunks} if self._contents else None
        point_bytes, number, points = limits.point_bytes(self.header.fields), -1, 0
        if listed:  # then the count is known to be meant, and can be refused before any work
            limits.check_size("its points", self.count * point_bytes, self._allowed_bytes)
        limits.check_chunks(len(self._parts(layout.CHUNK)), len(self.header.fields), self._allowed_bytes)
        for place in self._parts(layout.CHUNK):
            what = f"the chunk at byte {place.offset:,}"
            with self._noting():
                if listed is not None and place in listed:
                    chunk = listed[place].read(self.source, self.header)
                else:
                    chunk = payloads.parse_chunk(place.read(self.source), self.header, what)
                unlisted = listed is not None and place not in listed
                if unlisted or not number < chunk.number <= place.offset or points + chunk.points > self.count:
                    raise CorruptError(f"{what} does not belong there")
                number, points = chunk.number, points + chunk.points
                limits.check_size("its points", points * point_bytes, self._allowed_bytes)
                yield place, chunk

    def _decode(self, threads: int | None, progress: Progress | None) -> Iterator[ChunkEntry]:
        listed = self._contents.chunks if self._contents else None
        tasks = (functools.partial(_try_decoding, place, chunk, self.header) for place, chunk in self._chunks())
        done = 0
        for entry in run_in_order(tasks, threads):
            if isinstance(entry, CorruptError):
                self._problems.append(str(entry))
                continue
            if listed is not None and listed[entry.number].bounds != entry.bounds:
                self._problems.append(f"the index has the wrong bounds for chunk {entry.number}")
            done += entry.points
            if progress is not None:
                progress(done, self.count)
            yield entry

    def _group(self) -> Iterator[Group]:
        orders = {order.start: place for place in self._parts(layout.ORDER) if (order := self._order(place))}
        for start, members in itertools.groupby(self._sound, lambda entry: entry.start):
            chunks = list(members)
            order = self._order(orders[start]) if start in orders else None
            if order and order.fits(chunks):
                self._ends_sound = chunks[-1].label == order.chunks and start + len(order.labels) == self.count
                yield Group(start, orders[start], chunks)
                continue
            if order or chunks[0].label or len(chunks) > 1:
                self._order_lost = True
                self._problems.append(f"the points' order is lost in chunks {chunks[0].number} to {chunks[-1].number}")
            self._ends_sound = start + sum(entry.points for entry in chunks) == self.count
            yield Group(start, None, chunks)

    def _read_metadata(self) -> dict[str, Any]:
        for place in self._contents.optional if self._contents else ():
            with self._noting():
                place.read(self.source)
        metadata: dict[str, Any] = {}
        for place in self._parts(layout.METADATA)[:1] + self._parts(layout.EMBEDDING)[:1]:
            try:
                metadata |= unpack_metadata({place.tag: place.read(self.source)}, self._allowed_bytes)
            except CorruptError as error:
                self._lose_metadata(f"the metadata is lost: {error}")
        if not self._parts(layout.METADATA) and (loss := self._missing_metadata()):
            self._lose_metadata(loss)
        if len(layout.SIGNATURE) < self._places[0].offset <= self._header_offset:
            self._lose_metadata("the metadata before the header, such as an embedding, is lost")
        return metadata

    def _missing_metadata(self) -> str | None:
        """What can be told of a metadata part that was not found."""
        for place in self._parts(layout.INDEX)[:1]:
            with contextlib.suppress(CorruptError):
                entries = layout.parse(layout.Index, place.read(self.source), "the index").entries
                return "the metadata is lost" if any(entry.tag == layout.METADATA for entry in entries) else None
        body_offset = self._header_offset + self._header_bytes
        tag = self.source.read(body_offset, len(layout.METADATA))
        if tag == layout.METADATA:
            return "the metadata is lost"
        if tag not in layout.TAGS or not self.header.keep_order:  # a reordered mesh has its metadata last
            return "the metadata, if there was any, is lost"
        return None

    def _lose_metadata(self, problem: str) -> None:
        self.lost_metadata = True
        self._problems.append(problem)

    def _surviving(self, metadata: dict[str, Any]) -> dict[str, Any]:
        if not self.lost_points and not self._order_lost:
            return metadata
        metadata = without_layout(metadata, whole=not self.lost_points)
        if not (names := indexed_elements(metadata)):
            return metadata
        limits.check_size("renumbering its faces", limits.INDEX_BYTES * self.count, self._allowed_bytes)
        if not self._order_lost and all(group.start < self.count for group in self.groups):
            kept = (group.start + np.flatnonzero(self.surviving_labels(group) >= 0) for group in self.groups)
            with contextlib.suppress(DataLossError, IndexError):
                return select_metadata(metadata, np.concatenate([np.arange(0), *kept]), self.count)
        self._lose_metadata(f"the elements {names} cannot be kept without the points that they refer to")
        return without_elements(metadata, names)
