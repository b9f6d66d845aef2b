"""Write a .pcac file from one cloud or from batches."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any, BinaryIO, Self

import numpy as np

from pcac_plugin.container import values
from pcac_plugin.container.source import File, created, is_local, name_of
from pcac_plugin.model.arrays import CloudLike, as_cloud
from pcac_plugin.model.cloud import Cloud, copy_points, rows
from pcac_plugin.model.colors import JointRange
from pcac_plugin.model.embedding import has_moved, has_other_count
from pcac_plugin.model.errors import DataLossError, naming
from pcac_plugin.model.options import Options
from pcac_plugin.model.selection import points_indexed
from pcac_plugin.model.splats import are_splats
from pcac_plugin.pipeline import codec
from pcac_plugin.pipeline.encoder import FileEncoder, faces_must_follow, prepare, settle, with_best_order, write_cloud
from pcac_plugin.pipeline.spool import Batcher, Spool
from pcac_plugin.runtime.tasks import Progress


class Writer:
    """A .pcac file that takes batches. It appears, whole, on `close` or at the end of a `with` block without error.

    An exact file in kept order is coded as the batches come. Lossy colour and a free order need to see every point
    first, so beyond one group the points wait in a temporary file beside the output. Meeting a target,
    resampling and reordering a mesh take the whole cloud in memory.
    """

    def __init__(
        self,
        file: File,
        *,
        metadata: Mapping[str, Any] | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> None:
        self.count = 0
        self._options = Options(**options)
        self._given_metadata, self._executor, self._progress = metadata, executor, progress
        self._name = name_of(file)
        self._folder = os.path.dirname(os.path.abspath(str(self._name))) if is_local(file) else None
        self._lock, self._failed = threading.RLock(), False
        self._colors = JointRange()
        self._has_moved = False  # whether a batch is not the points that came with its embedding
        self._first: Cloud | None = None  # the first batch's fields and metadata, without its points
        self._encoder: FileEncoder | None = None
        self._spool: Spool | None = None
        self._resources = contextlib.ExitStack()
        self._file: BinaryIO | None = self._resources.enter_context(created(file))

    def write(self, batch: CloudLike) -> None:
        """Add points with the fields of the first batch. They are copied, so their arrays can be reused.

        Threads may call this at once. Each batch stays in one piece, and they follow in the order of their turns.
        """
        with self._lock:
            self._check_not_failed()
            if self._file is None:
                raise ValueError("the file is closed")
            with self._abandon_on_error():
                self._take(as_cloud(batch))

    def close(self) -> None:
        with self._lock:
            self._check_not_failed()
            if self._file is None:
                return
            if self._first is None:
                self.write(Cloud(np.empty((0, 3))))
            with self._abandon_on_error():
                self._finish(self._file)
            self._file = None
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        if error[0] is None:
            self.close()
        else:
            with self._lock:
                self._abandon(*error)

    def _check_not_failed(self) -> None:
        if self._failed:
            raise ValueError(f"{self._name or 'the file'} is closed and was not written, because of an earlier error")

    def _take(self, batch: Cloud) -> None:
        rounded = prepare(batch, self._options)
        if self._first is None:
            self._start(batch, rounded)
        rounded = self._conform(batch, rounded)
        if "colors" in rounded.attributes and len(rounded):
            self._colors.add(rounded.attributes["colors"], rounded.color_range)
        self._has_moved |= has_moved(batch.metadata.get("embedding"), batch.positions)
        self.count += len(rounded)
        for start in range(0, max(len(rounded), 1), self._group_points):
            for group in self._batcher.add(copy_points(rows(rounded, slice(start, start + self._group_points)))):
                self._add(group)

    @property
    def _color_range(self) -> int:
        assert self._first is not None
        return (
            self._colors.color_range()
            if self.count and "colors" in self._first.attributes
            else self._first.full_color()
        )

    def _abandon(self, *error: Any) -> None:
        self._file, self._failed = None, True
        self._resources.__exit__(*error)

    @contextlib.contextmanager
    def _abandon_on_error(self) -> Iterator[None]:
        try:
            with naming(self._name):
                yield
        except BaseException as error:
            self._abandon(type(error), error, error.__traceback__)
            raise

    def _start(self, batch: Cloud, rounded: Cloud) -> None:
        self._first = copy_points(rows(rounded, slice(0)))
        self._first.metadata, self._first.color_range = dict(batch.metadata), rounded.color_range
        self._metadata = dict(batch.metadata if self._given_metadata is None else self._given_metadata)
        self._options = with_best_order(self._options, self._metadata)
        self._group_points = codec.group_points(codec.fields_of(rounded), self._metadata)
        hold_all = self._options.needs_whole_cloud or faces_must_follow(self._metadata, self._options)
        self._batcher = Batcher(1 << 62 if hold_all else self._group_points)

    def _conform(self, batch: Cloud, rounded: Cloud) -> Cloud:
        """The batch with its attributes in the file's order, if it belongs in the file."""
        assert self._first is not None
        expected, found = codec.fields_of(self._first), codec.fields_of(rounded)
        if found[0] != expected[0] or set(found[1:]) != set(expected[1:]):
            differing = ", ".join(f"{name} {dtype} {shape}" for name, dtype, shape in sorted({*found} ^ {*expected}))
            raise ValueError(f"every batch must have the fields of the first, but these differ: {differing}")
        for key, value in batch.metadata.items() if self._given_metadata is None else ():
            first = self._first.metadata
            if key not in first or (value is not first[key] and values.pack(value) != values.pack(first[key])):
                raise DataLossError(
                    f"a batch's metadata {key!r} differs from the first batch's; pass metadata= to say what to keep"
                )
        if (
            self._given_metadata is None
            and self.count == len(batch)
            and 0 < points_indexed(batch.metadata) <= len(batch)
        ):
            raise DataLossError(
                "a second mesh's faces would be lost, even if like the first's; pass metadata= with those of both"
            )
        attributes = {name: rounded.attributes[name] for name in self._first.attributes}
        return Cloud(rounded.positions, attributes, color_range=rounded.color_range)

    def _add(self, group: Cloud) -> None:
        lossy = self._options.lossy_color and "colors" in group.attributes
        if self._options.keep_order and not lossy:
            (self._encoder or self._start_encoder(group)).add([group])
            return
        if self._spool is None:
            self._spool = Spool(codec.fields_of(group), self._group_points, self._folder)
            self._resources.callback(self._spool.close)
        self._spool.add(group)

    def _start_encoder(self, sample: Cloud) -> FileEncoder:
        assert self._file is not None
        header = settle(sample, self._color_range, self._options)
        self._encoder = FileEncoder(self._file, header, self._metadata, self._options, self._executor, self._progress)
        self._resources.callback(self._encoder.close)
        return self._encoder

    def _finish(self, file: BinaryIO) -> None:
        is_stale = self._has_moved or has_other_count(self._metadata.get("embedding"), self.count)
        if is_stale:
            self._metadata.pop("embedding", None)
        if self._batcher.held_points == self.count:
            rest = self._batcher.rest()
            whole = Cloud(rest.positions, rest.attributes, self._metadata, self._color_range)
            write_cloud(file, whole, self._options, self._executor, self._progress)
            return
        self._add(self._batcher.rest())
        groups: Iterable[Cloud] = ()
        assert self._first is not None
        sample = self._first
        if self._spool is not None:
            needs_sample = self._options.lossy_color or self._options.precision or are_splats(sample.attributes)
            sample = self._spool.patches() if needs_sample else sample
            self._start_encoder(sample)
            groups = self._spool.runs() if self._options.keep_order else self._spool.regions()
        assert self._encoder is not None
        self._encoder.expect(self.count, sample)
        del sample  # which may be as large as a group
        self._encoder.add(groups)
        self._encoder.finish(self._color_range, keep_embedding=not is_stale)
