"""Find the damage in a file, and save what is sound. Neither needs the index."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcac_plugin.container import layout, limits, payloads
from pcac_plugin.container.builder import Builder
from pcac_plugin.container.header import Header
from pcac_plugin.container.index import ChunkEntry, Contents, Group, Place, read_contents
from pcac_plugin.container.payloads import Chunk, Order
from pcac_plugin.container.scan import scan_parts
from pcac_plugin.container.source import File, Source, created, opened
from pcac_plugin.model.bounds import bounds_of
from pcac_plugin.model.errors import CorruptError, DataLossError
from pcac_plugin.model.selection import indexed_elements, select_metadata, without_elements, without_layout
from pcac_plugin.pipeline import codec
from pcac_plugin.pipeline.reader import unpack_metadata
from pcac_plugin.runtime.atomic import refuse_same_file
from pcac_plugin.runtime.tasks import Progress, run_in_order


@dataclass(frozen=True)
class Report:
    """The state of a file. It is true if the file is sound."""

    count: int  # the points that the file should hold
    lost_points: int
    bad_chunks: tuple[int, ...]  # numbered from 0; without the index, one stands for all after the last sound chunk
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verify(
    file: File, *, threads: int | None = None, progress: Progress | None = None, max_bytes: float | None = None
) -> Report:
    """Check every checksum and decode every chunk. Raises only if the file has no header or is unsupported."""
    with opened(file) as source:
        return _Survey(source, threads, progress, max_bytes).report()


def recover(
    source: File,
    target: File,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    max_bytes: float | None = None,
) -> Report:
    """Copy every sound chunk to a new file, without coding it again, and report on `source`."""
    refuse_same_file(source, target)
    with opened(source) as damaged, created(target) as file:
        survey = _Survey(damaged, threads, progress, max_bytes)
        builder = Builder(file, survey.header, survey.metadata)
        builder.add_metadata(survey.metadata)
        for group in survey.groups:
            if group.order and len(group.chunks) > 1:
                labels = survey.surviving_labels(group)
                builder.add_order(labels[labels >= 0].astype(np.uint8))
            for entry in group.chunks:
                builder.add_chunk(entry.points, entry.read(damaged, survey.header).streams, entry.bounds)
        builder.finish(survey.header)
        return survey.report()


def _try_decoding(place: Place, chunk: Chunk, header: Header) -> ChunkEntry | CorruptError:
    try:
        decoded = codec.decode_piece(chunk, header, [field.name for field in header.fields[1:]])
    except CorruptError as error:
        return error
    return ChunkEntry(place, chunk.number, chunk.start, chunk.label, chunk.points, bounds_of(decoded.cloud.positions))


class _Survey:
    """What is sound in a file: its `header`, its `groups` of chunks, and the `metadata` that is true of those."""

    def __init__(self, source: Source, threads: int | None, progress: Progress | None, max_bytes: float | None) -> None:
        self._source, self._places = source, list(scan_parts(source))
        self._allowed_bytes = limits.allowed_bytes(source.size_bytes, max_bytes)
        self._problems: list[str] = []
        self._order_lost = False
        self._ends_sound = False  # whether the last sound chunk is known to be the file's last
        self._contents: Contents | None = None
        headers = self._parts(layout.HEADER) or self._parts(layout.SPARE_HEADER)
        with self._noting() if headers else contextlib.nullcontext():  # without a header, let it say what is wrong
            self._contents = read_contents(source)
        self.header, self._count = payloads.parse_header(headers[0].read(source, "the header"))
        self._sound = list(self._decode(threads, progress))
        self._lost_points = self._count - sum(entry.points for entry in self._sound)
        self.groups = list(self._group())
        self.metadata = self._surviving(self._read_metadata())

    def report(self) -> Report:
        lost, numbers = self._lost_points, {entry.number for entry in self._sound}
        at_least = max(numbers, default=-1) + 1 + (lost > 0 and not self._ends_sound)
        bad = tuple(sorted(set(range(len(self._contents.chunks) if self._contents else at_least)) - numbers))
        where = f"chunk{'s' * (len(bad) > 1)} {', '.join(map(str, bad))}"
        losses = [f"{lost:,} of {self._count:,} points are lost, in {where}"] if lost else []
        return Report(self._count, lost, bad, (*losses, *dict.fromkeys(self._problems)))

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
            return payloads.parse_order(place.read(self._source), f"the order at byte {place.offset:,}")
        return None

    def _chunks(self) -> Iterator[tuple[Place, Chunk]]:
        """Those that are well formed and can be this file's."""
        listed = {entry.place: entry for entry in self._contents.chunks} if self._contents else None
        point_bytes, number, points = limits.point_bytes(self.header.fields), -1, 0
        if listed:  # then the count is known to be meant, and can be refused before any work
            limits.check_size("its points", self._count * point_bytes, self._allowed_bytes)
        limits.check_chunks(len(self._parts(layout.CHUNK)), len(self.header.fields), self._allowed_bytes)
        for place in self._parts(layout.CHUNK):
            what = f"the chunk at byte {place.offset:,}"
            with self._noting():
                if listed is not None and place in listed:
                    chunk = listed[place].read(self._source, self.header)
                else:
                    chunk = payloads.parse_chunk(place.read(self._source), self.header, what)
                unlisted = listed is not None and place not in listed
                if unlisted or not number < chunk.number <= place.offset or points + chunk.points > self._count:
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
                progress(done, self._count)
            yield entry

    def _group(self) -> Iterator[Group]:
        orders = {order.start: place for place in self._parts(layout.ORDER) if (order := self._order(place))}
        for start, members in itertools.groupby(self._sound, lambda entry: entry.start):
            chunks = list(members)
            order = self._order(orders[start]) if start in orders else None
            if order and order.fits(chunks):
                self._ends_sound = chunks[-1].label == order.chunks and start + len(order.labels) == self._count
                yield Group(start, orders[start], chunks)
                continue
            if order or chunks[0].label or len(chunks) > 1:
                self._order_lost = True
                self._problems.append(f"the points' order is lost in chunks {chunks[0].number} to {chunks[-1].number}")
            self._ends_sound = start + sum(entry.points for entry in chunks) == self._count
            yield Group(start, None, chunks)

    def _read_metadata(self) -> dict[str, Any]:
        for place in self._contents.optional if self._contents else ():
            with self._noting():
                place.read(self._source)
        metadata: dict[str, Any] = {}
        for place in self._parts(layout.METADATA)[:1] + self._parts(layout.EMBEDDING)[:1]:
            with self._noting():
                metadata |= unpack_metadata({place.tag: place.read(self._source)}, self._allowed_bytes)
        return metadata

    def _surviving(self, metadata: dict[str, Any]) -> dict[str, Any]:
        if not self._lost_points and not self._order_lost:
            return metadata
        metadata = without_layout(metadata, whole=not self._lost_points)
        if not (names := indexed_elements(metadata)):
            return metadata
        limits.check_size("renumbering its faces", 8 * self._count, self._allowed_bytes)
        if not self._order_lost and all(group.start < self._count for group in self.groups):
            kept = (group.start + np.flatnonzero(self.surviving_labels(group) >= 0) for group in self.groups)
            with contextlib.suppress(DataLossError, IndexError):
                return select_metadata(metadata, np.concatenate([np.arange(0), *kept]), self._count)
        self._problems.append(f"the elements {names} cannot be kept without the points that they refer to")
        return without_elements(metadata, names)
