"""Code groups of points into a file, with their chunks on threads or on an executor."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder
from pcac_plugin.coders.interface import SCENE, WHOLE_BOX
from pcac_plugin.container import layout, limits
from pcac_plugin.container.builder import Builder
from pcac_plugin.container.header import Header
from pcac_plugin.model.arrays import CloudLike, as_cloud
from pcac_plugin.model.bounds import Box, bounds_of, union
from pcac_plugin.model.cloud import Cloud, concatenate, rows, true_metadata
from pcac_plugin.model.options import Options
from pcac_plugin.model.selection import indexed_elements, select_metadata, without_layout
from pcac_plugin.model.splats import SHAPES, Scene, can_be_seen, check_splats, comes_in_runs
from pcac_plugin.pipeline import chunking, codec, overviews, sampling
from pcac_plugin.pipeline.prediction import FramePrediction
from pcac_plugin.pipeline.rounding import round_attributes, round_positions
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.properties import cached_property
from pcac_plugin.runtime.tasks import Progress, TaskQueue


class FileEncoder:
    """Writes to an empty, seekable file. If faces must follow the points, these must come as one group."""

    def __init__(
        self,
        file: BinaryIO,
        header: Header,
        metadata: Mapping[str, Any],
        options: Options,
        executor: Executor | None,
        progress: Progress | None,
        prediction: FramePrediction | None = None,
    ) -> None:
        self._total: int | None = None  # the points in all, if known
        self._left_out = 0  # splats that no view could show
        self._scene: Scene | None = None
        self._box: Box | None = None  # of the points that are known so far, if colours are lossy
        self._header, self._options, self._progress = header, options, progress
        self._metadata = dict(metadata) if header.keep_order else without_layout(metadata, whole=True)
        self._file, self._prediction = file, prediction or FramePrediction()
        self._moves: list[np.ndarray] | None = [] if faces_must_follow(metadata, options) else None
        self._waiting: deque[codec.Origin] = deque()
        self._overview = overviews.OverviewMaker()
        self._queue = TaskQueue[codec.Encoded](options.threads, executor)

    def expect(self, count: int, sample: Cloud) -> None:
        """Tell how many points will come. Lossy splats need this first, with all of them or an even sample."""
        self._total = count
        self._widen_box(sample)
        if self._options.splat_q is not None:
            self._scene = Scene.of(Cloud(sample.positions, sample.attributes, self._scale_kind()), count)

    def add(self, groups: Iterable[Cloud]) -> None:
        """Cut, code and store groups of points. A target's q is found from all of them, so they must come at once."""
        pieces: Iterator[tuple[ChunkEncoder, codec.Origin]] = itertools.chain.from_iterable(map(self._cut, groups))
        if self._header.lossy and self._options.target:
            held = list(pieces)
            rate = lazy.load("pcac_plugin.pipeline.rate")
            self._header = rate.meet_target([chunk for chunk, _ in held], self._header, self._options)
            pieces = iter(held)
        for chunk, origin in pieces:
            self._waiting.append(origin)
            self._store(self._queue.push(functools.partial(codec.encode_piece, chunk, self._header.lossy)))

    def finish(self, color_range: int, keep_embedding: bool = True) -> None:
        self._store(self._queue.drain())
        if not keep_embedding:
            self._builder.withdraw_embedding()
        if self._moves is not None:
            order = np.concatenate([np.arange(0), *self._moves])
            self._builder.add_metadata(select_metadata(self._metadata, order, len(order) + self._left_out))
        if (count := self._builder.count) >= overviews.LEAST_POINTS:
            for payload in self._overview.payloads(self._header, self._metadata, count, self._file.tell()):
                self._builder.add_part(layout.OVERVIEW, payload)
        self._builder.finish(dataclasses.replace(self._header, color_range=color_range))

    def close(self) -> None:
        self._queue.close()

    @cached_property
    def _builder(self) -> Builder:
        """Begins the file, which must wait until q is settled."""
        builder = Builder(self._file, self._header, self._metadata)
        if self._moves is None:  # otherwise the metadata waits for the points' new order
            builder.add_metadata(self._metadata)
        return builder

    def _cut(self, group: Cloud) -> Iterator[tuple[ChunkEncoder, codec.Origin]]:
        step = None if self._header.reader_rounds else self._options.precision
        group = round_positions(group, step) if step else group
        may_sort = step and not self._header.keep_order and self._moves is None
        if may_sort and (order := _repeats().order_by_brightness(group)) is not None:
            group = rows(group, order)
        if len(group) != self._total:
            self._widen_box(group)
        for cloud, origin in codec.cut(group, self._header, self._metadata, self._options.effort_settings):
            if self._scene is not None:
                cloud, origin = self._visible_part(cloud, origin)
            if not len(cloud):
                continue
            if self._box is not None and len(cloud) != self._total:
                cloud.metadata = cloud.metadata | {WHOLE_BOX: self._box}
            sampled = sampling.every(overviews.CANDIDATE_STRIDE, len(cloud)) if self._may_need_overview else None
            yield self._prediction.chunk_encoder(cloud, self._header, self._options, sampled), origin

    def _widen_box(self, cloud: Cloud) -> None:
        if self._header.lossy is not None and self._header.lossy.profile == "multiscale":
            self._box = union([self._box, bounds_of(cloud.positions)])

    @property
    def _may_need_overview(self) -> bool:
        return self._total is None or self._total >= overviews.LEAST_POINTS

    def _visible_part(self, cloud: Cloud, origin: codec.Origin) -> codec.Piece:
        """A chunk without the splats that no view could show, marked for their coder."""
        assert origin.indices is not None
        cloud.metadata = self._scale_kind()
        seen = np.flatnonzero(can_be_seen(cloud))
        self._left_out += len(cloud) - len(seen)
        part = rows(cloud, seen) if len(seen) < len(cloud) else cloud
        part.metadata, part.color_range = self._scale_kind() | {SCENE: self._scene}, self._header.color_range
        return codec.Piece(part, codec.Origin(origin.indices[seen]))

    def _scale_kind(self) -> dict[str, Any]:
        return {"splat_scale": self._metadata.get("splat_scale")}

    def _store(self, results: Iterable[codec.Encoded]) -> None:
        for chunk in results:
            points, streams, bounds, order, sample = chunk
            indices, labels = origin = self._waiting.popleft()
            self._prediction.add(chunk, origin)
            if sample is not None and self._may_need_overview:
                self._overview.add(sample)
            if labels is not None:
                self._builder.add_order(labels)
            self._builder.add_chunk(points, streams, bounds)
            if self._moves is not None and indices is not None:
                self._moves.append(indices if order is None else indices[order])
            if self._progress is not None:
                self._progress(self._builder.count + self._left_out, self._total)


def faces_must_follow(metadata: Mapping[str, Any], options: Options) -> bool:
    return not options.keep_order and bool(indexed_elements(metadata))


def with_best_order(options: Options, metadata: Mapping[str, Any]) -> Options:
    """Where any order will do, the splats of a compressed PLY are far smaller in their own."""
    is_better = options.keeps_positions and comes_in_runs(metadata)
    return dataclasses.replace(options, keep_order=True) if is_better else options


def prepare(points: CloudLike, options: Options) -> Cloud:
    """Check a user's cloud, and apply the options' colour range and their steps for attributes."""
    cloud = as_cloud(points)
    checked = Cloud(cloud.positions, cloud.attributes, true_metadata(cloud), options.color_range or cloud.color_range)
    limits.check_fields(codec.fields_of(checked))
    if options.splat_q is not None:
        check_splats(checked, "splat_q")
        if rounded := [name for name in options.steps if name in SHAPES]:
            raise ValueError(f"splat_q and q each set the steps of {rounded[0]!r}: give only one")
    return round_attributes(checked, options) if options.steps else checked


def settle(sample: Cloud, color_range: int, options: Options) -> Header:
    """The header for a prepared cloud, or for dense patches of it. It says who is to round the positions."""
    if options.precision is None:
        return codec.settle_header(sample, color_range, options)
    if _repeats().is_smaller_unrounded(sample, color_range, options):
        return dataclasses.replace(codec.settle_header(sample, color_range, options), reader_rounds=True)
    rounded = round_positions(sample, options.precision) if options.lossy_color else sample  # r follows their spacing
    return codec.settle_header(rounded, color_range, options)


def _repeats() -> ModuleType:
    return lazy.load("pcac_plugin.pipeline.repeats")


def write_cloud(
    file: BinaryIO,
    cloud: Cloud,
    options: Options,
    executor: Executor | None = None,
    progress: Progress | None = None,
    prediction: FramePrediction | None = None,
    resampled: list[Cloud] | None = None,
) -> None:
    """Write a whole, prepared cloud to an empty, seekable file. A frame comes with its `prediction`.

    `resampled` is what resampling gave for these options before, if the caller has kept it.
    """
    if options.size_bytes is not None:
        previous = None if prediction is None else prediction.previous

        def write(file: BinaryIO, cloud: Cloud, options: Options, resampled: list[Cloud] | None = None) -> None:
            write_cloud(file, cloud, options, executor, progress, FramePrediction(previous), resampled)

        file.write(lazy.load("pcac_plugin.pipeline.sizing").encode_within_size(cloud, options, write, executor))
        return
    metadata, color_range, options = cloud.metadata, cloud.full_color(), with_best_order(options, cloud.metadata)
    groups: Iterable[Cloud]
    if options.resample is not None:
        groups = resampled or lazy.load("pcac_plugin.pipeline.resampling").resample(cloud, options, executor)
        cloud, metadata = concatenate(list(groups)), without_layout(metadata, whole=False)
    else:
        step = codec.group_points(codec.fields_of(cloud), metadata) if options.keep_order else max(len(cloud), 1)
        groups = (rows(cloud, slice(start, start + step)) for start in range(0, len(cloud), step))
    header = settle(cloud, color_range, options)
    most = chunking.chunk_points(header.fields)
    if options.threads != 1 and chunking.chunk_count(len(cloud), most, header.fields, options.effort_settings) == 1:
        options = dataclasses.replace(options, threads=1)
    with contextlib.closing(FileEncoder(file, header, metadata, options, executor, progress, prediction)) as encoder:
        encoder.expect(len(cloud), cloud)
        encoder.add(filter(len, groups))
        encoder.finish(header.color_range)
