"""Read a .pcac file: its facts, all of its points, a box of them, or batch by batch."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any, Self

import numpy as np

from pcac_plugin.container import layout, limits, payloads, values
from pcac_plugin.container.embedding import parse_embedding
from pcac_plugin.container.frame import FrameParts
from pcac_plugin.container.header import Field
from pcac_plugin.container.index import ChunkEntry, Group, read_contents
from pcac_plugin.container.source import File, Source
from pcac_plugin.container.summary import Info, summarize
from pcac_plugin.model.bounds import Box, as_box
from pcac_plugin.model.cloud import Cloud, arrays_of, as_names, concatenate, tie_embedding
from pcac_plugin.model.errors import CorruptError, naming
from pcac_plugin.model.options import check_threads
from pcac_plugin.model.selection import indexed_elements, select_metadata, without_layout
from pcac_plugin.pipeline import codec, overviews, sampling
from pcac_plugin.runtime.properties import cached_property
from pcac_plugin.runtime.tasks import run_in_order

Batches = Generator[Cloud, None, None]
Plan = list[tuple[Group, list[ChunkEntry]]]  # the chunks to decode, by group
Found = tuple[int, codec.Decoded]  # the index of a group's first point, and what was asked for of the group


class Reader:
    """An open .pcac file, or one frame. Opening reads the header and the index; iterating gives `batches()`."""

    def __init__(
        self,
        file: File | FrameParts,
        *,
        threads: int | None = None,
        executor: Executor | None = None,
        max_bytes: float | None = None,
    ) -> None:
        check_threads(threads)
        self._threads, self._executor = threads, executor
        self._source = file if isinstance(file, FrameParts) else Source(file)
        with contextlib.ExitStack() as on_failure, naming(self._source.name):
            on_failure.callback(self.close)
            if isinstance(self._source, FrameParts):
                file_bytes, self._contents = self._source.file_bytes, self._source.contents
            else:
                file_bytes, self._contents = self._source.size_bytes, read_contents(self._source)
            self._allowed_bytes = limits.allowed_bytes(file_bytes, max_bytes)
            on_failure.pop_all()

    @cached_property
    def info(self) -> Info:
        contents = self._source.with_totals() if isinstance(self._source, FrameParts) else self._contents
        return summarize(contents, self._source.size_bytes)

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """Read on first use, when every optional part but the overview has its checksum checked, known or not."""
        with naming(self._source.name):
            first_last = reversed(self._contents.optional)  # of parts with one tag, the first counts
            parts = {place.tag: place.read(self._source) for place in first_last if place.tag != layout.OVERVIEW}
            return unpack_metadata(parts, self._allowed_bytes)

    @cached_property
    def overview_points(self) -> int:
        """How many points the overview has, which `read(max_points=)` gives at once. 0 if there is none."""
        with naming(self._source.name):
            return sum(chunk.points for chunk in self._overview_chunks())

    def read(
        self, *, bounds: Any = None, attributes: Iterable[str] | None = None, max_points: int | None = None
    ) -> Cloud:
        """The whole cloud or the points in the box (low, high), with all attributes or the named ones.

        max_points: to get at most this many of them, evenly spread, and at least a quarter of it if there are.
        """
        if max_points is not None and self.points_near(bounds) > sampling.check_max_points(max_points):
            return self._read_sample(bounds, attributes, int(max_points))
        fields = self._fields(attributes)
        metadata = self.metadata
        if bounds is None:
            return self._finish(self._read_all(fields), metadata)
        found = list(self._decode(fields, as_box(bounds)))
        cloud = concatenate([cloud for _, (cloud, _) in found] or [codec.allocate(fields, 0)])
        if len(cloud) < len(self):
            metadata = self._metadata_of(found)
        return self._finish(cloud, metadata)

    def batches(self, *, bounds: Any = None, attributes: Iterable[str] | None = None) -> Batches:
        """What `read` gives, as one or more clouds in order. Each carries the metadata of them all."""
        if bounds is not None and indexed_elements(self.metadata):  # the faces wait for every point's new index
            yield self.read(bounds=bounds, attributes=attributes)
            return
        fields = self._fields(attributes)
        metadata = self.metadata if bounds is None else without_layout(self.metadata, whole=False)
        empty = True
        for _, (cloud, _) in self._decode(fields, None if bounds is None else as_box(bounds)):
            if len(cloud):
                empty = False
                yield self._finish(cloud, metadata)
        if empty:
            yield self._finish(codec.allocate(fields, 0), metadata)

    def overview(self, *, bounds: Any = None, attributes: Iterable[str] | None = None) -> Batches:
        """The overview's points in the box, in batches that each make those before them denser. There may be none."""
        fields, box = self._fields(attributes), None if bounds is None else as_box(bounds)
        header, names = self._contents.header.as_exact(), {field.name for field in fields[1:]}
        metadata, points = sampling.metadata_of_a_sample(self.metadata), 0
        with naming(self._source.name):
            for chunk in self._overview_chunks():
                points += chunk.points
                limits.check_size("its overview", points * limits.point_bytes(fields), self._allowed_bytes)
                limits.check_chunks(chunk.number + 1, len(header.fields), self._allowed_bytes)
                with naming("the overview"):
                    decoded = codec.decode_piece(chunk, header, names, box)
                yield self._finish(decoded.cloud, metadata)

    def points_near(self, bounds: Any) -> int:
        """The points of the chunks that touch a box, or of all for None: the most that can lie in it."""
        box = None if bounds is None else as_box(bounds)
        return sum(chunk.points for chunk in self._contents.chunks if box is None or box.touches(chunk.bounds))

    def close(self) -> None:
        self._source.close()

    def __iter__(self) -> Iterator[Cloud]:
        return self.batches()

    def __len__(self) -> int:
        return self._contents.count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fields(self, attributes: Iterable[str] | None) -> list[Field]:
        positions, *others = self._contents.header.fields
        names = chosen_attributes([field.name for field in others], attributes, self._source.name)
        return [positions, *(field for field in others if field.name in names)]

    def _finish(self, cloud: Cloud, metadata: dict[str, Any]) -> Cloud:
        cloud.metadata = dict(metadata)
        tie_embedding(cloud, len(self))
        cloud.color_range = self._contents.header.color_range if "colors" in cloud.attributes else None
        return cloud

    def _previous_frame(self) -> Cloud | None:
        """The frame that this one is predicted from."""
        return None

    def _overview_chunks(self) -> Iterator[payloads.Chunk]:
        for number, place in enumerate(self._contents.overview):
            yield payloads.parse_overview(place.read(self._source, "the overview"), self._contents.header, number)

    def _read_sample(self, bounds: Any, attributes: Iterable[str] | None, max_points: int) -> Cloud:
        names = None if attributes is None else as_names(attributes)
        if self._contents.overview and overviews.may_suffice(self.points_near(bounds), max_points):
            parts = sampling.until(max_points, self.overview(bounds=bounds, attributes=names))
            if sampling.is_enough(sum(map(len, parts)), max_points):
                return sampling.sample(parts, max_points)
        return sampling.sample(self.batches(bounds=bounds, attributes=names), max_points)

    def _metadata_of(self, found: list[Found]) -> dict[str, Any]:
        """What is true of a part of the points."""
        if not indexed_elements(self.metadata):
            return without_layout(self.metadata, whole=False)
        indices = [start + (np.arange(len(cloud)) if inside is None else inside) for start, (cloud, inside) in found]
        with naming(self._source.name):
            limits.check_size("renumbering its faces", limits.INDEX_BYTES * len(self), self._allowed_bytes)
            return select_metadata(self.metadata, np.concatenate([np.arange(0), *indices]), len(self))

    def _read_all(self, fields: list[Field]) -> Cloud:
        found = self._decode(fields, None)
        if len(self._contents.groups) == 1:
            [(_, only)] = found
            return only.cloud
        whole = codec.allocate(fields, len(self))
        for start, (cloud, _) in found:
            for target, array in zip(arrays_of(whole), arrays_of(cloud), strict=True):
                target[start : start + len(cloud)] = array
        return whole

    def _decode(self, fields: list[Field], box: Box | None) -> Iterator[Found]:
        """The points of each group that touches the box. The limit is checked at once."""
        touching = (
            (group, [chunk for chunk in group.chunks if box is None or box.touches(chunk.bounds)])
            for group in self._contents.groups
        )
        plan = [(group, chunks) for group, chunks in touching if chunks]
        counts = [chunk.points for _, chunks in plan for chunk in chunks]
        points = sum(counts)
        with naming(self._source.name):
            limits.check_size(f"its {points:,} points", points * limits.point_bytes(fields), self._allowed_bytes)
            limits.check_chunks(len(counts), len(self._contents.header.fields), self._allowed_bytes)
            for place in self._contents.overview if box is None else ():  # a whole read checks every part
                place.read(self._source, "the overview")
        return self._run(plan, frozenset(field.name for field in fields[1:]), box)

    def _run(self, plan: Plan, names: frozenset[str], box: Box | None) -> Iterator[Found]:
        header, previous = self._contents.header, self._previous_frame() if plan else None
        entries = [chunk for _, chunks in plan for chunk in chunks]
        tasks = (
            functools.partial(codec.decode_piece, entry.read(self._source, header), header, names, box, previous)
            for entry in entries
        )
        results = run_in_order(tasks, self._threads if len(entries) > 1 else 1, self._executor)
        with contextlib.closing(results), naming(self._source.name):
            for group, chunks in plan:
                pieces = {chunk.label - 1: next(results) for chunk in chunks}
                order = group.read_order(self._source)
                yield group.start, pieces.popitem()[1] if order is None else codec.interleave(pieces, order.labels)


def unpack_metadata(parts: dict[bytes, bytes], allowed_bytes: float) -> dict[str, Any]:
    """A cloud's metadata, from the payloads of a file's optional parts by tag."""
    metadata = values.unpack(parts[layout.METADATA], allowed_bytes) if layout.METADATA in parts else {}
    if not isinstance(metadata, dict):
        raise CorruptError("metadata is not a dictionary")
    if layout.EMBEDDING in parts:
        metadata["embedding"] = parse_embedding(parts[layout.EMBEDDING])
    return metadata


def chosen_attributes(present: list[str], attributes: Iterable[str] | None, name: str | None) -> set[str]:
    """Check a user's `attributes=` against what a file has."""
    chosen = set(present if attributes is None else as_names(attributes))
    if missing := chosen.difference(present):
        raise ValueError(f"{name or 'the file'} has no attribute {min(map(repr, missing))}; it has {present}")
    return chosen
