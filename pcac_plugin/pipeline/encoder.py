"""Code groups of points into a file, with their chunks on threads or on an executor."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.container import limits
from pcac_plugin.container.builder import Builder
from pcac_plugin.container.header import Header
from pcac_plugin.model.cloud import Cloud, rows
from pcac_plugin.model.options import Options
from pcac_plugin.model.selection import indexed_elements, select_metadata, without_layout
from pcac_plugin.pipeline import chunking, codec
from pcac_plugin.runtime.tasks import Progress, TaskQueue


class Encoder:
    """Writes to an empty, seekable file. If faces must follow the points, these must come as one group."""

    def __init__(
        self,
        file: BinaryIO,
        header: Header,
        metadata: Mapping[str, Any],
        options: Options,
        executor: Executor | None,
        progress: Progress | None,
    ) -> None:
        self.total: int | None = None  # for `progress`
        self._header, self._options, self._progress = header, options, progress
        self._metadata = metadata if header.keep_order else without_layout(metadata, whole=True)
        self._builder = Builder(file, header, metadata)
        self._moves: list[np.ndarray] | None = [] if faces_must_follow(metadata, options) else None
        if self._moves is None:  # otherwise it waits for the points' new order
            self._builder.add_metadata(self._metadata)
        self._waiting: deque[codec.Origin] = deque()
        self._queue = TaskQueue[codec.Encoded](options.threads, executor)

    def add(self, group: Cloud) -> None:
        for cloud, origin in codec.cut(group, self._header, self._metadata, self._options.effort):
            self._waiting.append(origin)
            self._store(self._queue.push(functools.partial(codec.encode_piece, cloud, self._header, self._options)))

    def add_encoded(self, origins: Iterable[codec.Origin], results: Iterable[codec.Encoded]) -> None:
        self._waiting.extend(origins)
        self._store(results)

    def finish(self, color_range: int) -> None:
        self._store(self._queue.drain())
        if self._moves is not None:
            order = np.concatenate([np.arange(0), *self._moves])
            self._builder.add_metadata(select_metadata(self._metadata, order, len(order)))
        self._builder.finish(dataclasses.replace(self._header, color_range=color_range))

    def close(self) -> None:
        self._queue.close()

    def _store(self, results: Iterable[codec.Encoded]) -> None:
        for points, streams, bounds, order in results:
            indices, labels = self._waiting.popleft()
            if labels is not None:
                self._builder.add_order(labels)
            self._builder.add_chunk(points, streams, bounds)
            if self._moves is not None and indices is not None:
                self._moves.append(indices if order is None else indices[order])
            if self._progress is not None:
                self._progress(self._builder.count, self.total)


def faces_must_follow(metadata: Mapping[str, Any], options: Options) -> bool:
    return not options.keep_order and bool(indexed_elements(metadata))


def prepare(cloud: Cloud, options: Options) -> Cloud:
    """Check a user's cloud, and apply the options' colour range and rounding."""
    if not isinstance(cloud, Cloud):
        raise TypeError(f"expected a pcac.Cloud, not {type(cloud).__name__}")
    checked = Cloud(cloud.positions, cloud.attributes, cloud.metadata, options.color_range or cloud.color_range)
    limits.check_fields(codec.fields_of(checked))
    return codec.round_cloud(checked, options)


def write_cloud(
    file: BinaryIO, cloud: Cloud, options: Options, executor: Executor | None = None, progress: Progress | None = None
) -> None:
    """Write a whole, prepared cloud to an empty, seekable file."""
    header = codec.settle_header(cloud, cloud.full_color(), options)
    if chunking.chunk_count(len(cloud), chunking.chunk_points(header.fields)) == 1:
        options = dataclasses.replace(options, threads=1)
    step = codec.group_points(header.fields, cloud.metadata) if options.keep_order else max(len(cloud), 1)
    groups = (rows(cloud, slice(start, start + step)) for start in range(0, len(cloud), step))
    pieces: list[codec.Piece] = []
    results: list[codec.Encoded] = []
    if header.lossy and options.target:  # the header waits for q, so every chunk is coded first
        pieces = [piece for group in groups for piece in codec.cut(group, header, cloud.metadata, options.effort)]
        header, results = codec.encode_to_target([piece.cloud for piece in pieces], header, options, executor)
    with contextlib.closing(Encoder(file, header, cloud.metadata, options, executor, progress)) as encoder:
        encoder.total = len(cloud)
        encoder.add_encoded((piece.origin for piece in pieces), results)
        for group in groups:
            encoder.add(group)
        encoder.finish(header.color_range)
