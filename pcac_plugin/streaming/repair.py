"""Find the damage in a file, and save what is sound. Neither needs the index."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin import codec
from pcac_plugin.atomic import refuse_same_file
from pcac_plugin.bounds import Box, bounds_of
from pcac_plugin.container import layout, limits, payloads
from pcac_plugin.container.builder import Builder
from pcac_plugin.container.index import Contents, Place, read_contents
from pcac_plugin.container.payloads import Chunk, Order
from pcac_plugin.container.scan import scan_parts
from pcac_plugin.container.source import File, Source, created, opened
from pcac_plugin.errors import CorruptError, DataLossError
from pcac_plugin.header import Header
from pcac_plugin.selection import indexed_elements, select_metadata, without_layout
from pcac_plugin.streaming.reader import unpack_metadata
from pcac_plugin.tasks import Progress, run_in_order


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


class _Group(NamedTuple):
    """What decodes of a group."""

    chunks: tuple[Chunk, ...]
    bounds: tuple[Box | None, ...]
    labels: np.ndarray | None  # of the whole group, if its chunks interleave and its order survives


def verify(
    file: File, *, threads: int | None = None, progress: Progress | None = None, max_bytes: float | None = None
) -> Report:
    """Check every checksum and decode every chunk. Raises only if the file has no header or is unsupported."""
    with opened(file) as source:
        survey = _Survey(source, max_bytes)
        for _ in survey.groups(threads, progress):
            pass
        return survey.report()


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
        survey = _Survey(damaged, max_bytes)
        builder = Builder(file, survey.header, survey.metadata if survey.has_every_chunk() else {})
        kept = [np.arange(0)]  # the old indices of the points, which only a mesh needs
        for group in survey.groups(threads, progress):
            indices = _copy(group, builder)
            if indexed_elements(survey.metadata):
                kept.append(indices)
        builder.add_metadata(survey.surviving_metadata(np.concatenate(kept)))
        builder.finish(survey.header)
        return survey.report()


def _copy(group: _Group, builder: Builder) -> np.ndarray:
    """Returns the old indices of the points that are written."""
    places = np.arange(sum(chunk.points for chunk in group.chunks))
    if group.labels is not None:
        survivors = [chunk.label - 1 for chunk in group.chunks]
        places = np.flatnonzero(np.isin(group.labels, survivors))
        if len(survivors) > 1:
            builder.add_order(np.searchsorted(survivors, group.labels[places]).astype(np.uint8))
    for chunk, bounds in zip(group.chunks, group.bounds, strict=True):
        builder.add_chunk(chunk.points, chunk.streams, bounds)
    return group.chunks[0].start + places


def _try_decoding(chunk: Chunk, header: Header) -> tuple[Chunk, Box | CorruptError | None]:
    try:
        decoded = codec.decode_piece(chunk, header, [field.name for field in header.fields[1:]])
    except CorruptError as error:
        return chunk, error
    return chunk, bounds_of(decoded.cloud.positions)


class _Survey:
    """What a walk through the parts of a file finds. Making it checks the checksums, and `groups` decodes."""

    def __init__(self, source: Source, max_bytes: float | None) -> None:
        self._source, self._places = source, list(scan_parts(source))
        self._problems: list[str] = []
        self._sound: dict[int, int] = {}  # points, by chunk number
        self._ends_sound = False  # whether the last sound chunk is known to be the file's last
        self._order_lost = False
        self._contents: Contents | None = None
        headers = self._parts(layout.HEADER) or self._parts(layout.SPARE_HEADER)
        with self._noting() if headers else contextlib.nullcontext():
            self._contents = read_contents(source)
        self.header, self._count = payloads.parse_header(headers[0].read(source, "the header"))
        allowed_bytes = limits.allowed_bytes(source.size_bytes, max_bytes)
        self._check_size = functools.partial(limits.check_size, "its points", allowed=allowed_bytes)
        self.metadata = self._read_metadata(allowed_bytes)

    def has_every_chunk(self) -> bool:
        return sum(chunk.points for chunk in self._chunks()) == self._count

    def groups(self, threads: int | None, progress: Progress | None) -> Iterator[_Group]:
        orders = {order.start: place for place in self._parts(layout.ORDER) if (order := self._order(place))}
        for start, members in itertools.groupby(self._decode(threads, progress), lambda member: member[0].start):
            chunks, bounds = zip(*members, strict=True)
            order = self._order(orders[start]) if start in orders else None
            if order and order.fits(chunks):
                self._ends_sound = chunks[-1].label == order.chunks and start + len(order.labels) == self._count
                yield _Group(chunks, bounds, order.labels)
                continue
            if order or chunks[0].label or len(chunks) > 1:
                self._order_lost = True
                self._problems.append(
                    f"the order of points is lost in chunks {chunks[0].number} to {chunks[-1].number}"
                )
            self._ends_sound = start + sum(chunk.points for chunk in chunks) == self._count
            yield _Group(chunks, bounds, None)

    def surviving_metadata(self, kept: np.ndarray) -> dict[str, Any]:
        whole = sum(self._sound.values()) == self._count
        if whole and not self._order_lost:
            return self.metadata
        metadata = without_layout(self.metadata, whole)
        if not (names := indexed_elements(metadata)):
            return metadata
        self._check_size(self._count * kept.itemsize)
        if not self._order_lost and kept.max(initial=-1) < self._count:
            with contextlib.suppress(DataLossError):
                return select_metadata(metadata, kept, self._count)
        self._problems.append(f"the elements {names} are lost with the points that they refer to")
        return metadata | {
            "elements": {name: table for name, table in metadata["elements"].items() if name not in names}
        }

    def report(self) -> Report:
        lost = self._count - sum(self._sound.values())
        if self._contents is not None:
            chunks = len(self._contents.chunks)
        else:
            chunks = max(self._sound, default=-1) + 1 + (lost > 0 and not self._ends_sound)
        bad = tuple(number for number in range(chunks) if number not in self._sound)
        where = f"chunk{'s' * (len(bad) > 1)} {', '.join(map(str, bad))}"
        losses = [f"{lost:,} of {self._count:,} points are lost, in {where}"] if lost else []
        return Report(self._count, lost, bad, (*losses, *dict.fromkeys(self._problems)))

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except CorruptError as error:
            self._problems.append(str(error))

    def _parts(self, tag: bytes) -> list[Place]:
        return [place for place in self._places if place.tag == tag]

    def _read_metadata(self, allowed_bytes: float) -> dict[str, Any]:
        for place in self._contents.optional if self._contents else ():
            with self._noting():
                place.read(self._source)
        metadata: dict[str, Any] = {}
        for place in self._parts(layout.METADATA)[-1:] + self._parts(layout.EMBEDDING)[:1]:
            with self._noting():
                metadata |= unpack_metadata({place.tag: place.read(self._source)}, allowed_bytes)
        return metadata

    def _order(self, place: Place) -> Order | None:
        with self._noting():
            return payloads.parse_order(place.read(self._source), f"the order at byte {place.offset:,}")
        return None

    def _chunks(self) -> Iterator[Chunk]:
        """Those that are well formed and can be this file's."""
        listed = {entry.place: entry for entry in self._contents.chunks} if self._contents else None
        number, points = -1, 0
        for place in self._parts(layout.CHUNK):
            what = f"the chunk at byte {place.offset:,}"
            with self._noting():
                if listed is None:
                    chunk = payloads.parse_chunk(place.read(self._source), self.header, what)
                elif place in listed:
                    chunk = listed[place].read(self._source, self.header)
                else:
                    continue
                if not number < chunk.number <= place.offset or points + chunk.points > self._count:
                    raise CorruptError(f"{what} does not belong there")
                number, points = chunk.number, points + chunk.points
                self._check_size(points * limits.point_bytes(self.header.fields))
                yield chunk

    def _decode(self, threads: int | None, progress: Progress | None) -> Iterator[tuple[Chunk, Box | None]]:
        listed = self._contents.chunks if self._contents else None
        tasks = (functools.partial(_try_decoding, chunk, self.header) for chunk in self._chunks())
        done = 0
        for chunk, bounds in run_in_order(tasks, threads):
            done += chunk.points
            if progress is not None:
                progress(done, self._count)
            if isinstance(bounds, CorruptError):
                self._problems.append(str(bounds))
                continue
            if listed is not None and listed[chunk.number].bounds != bounds:
                self._problems.append(f"the index has the wrong bounds for chunk {chunk.number}")
            self._sound[chunk.number] = chunk.points
            yield chunk, bounds
