"""Read a file of frames, in any order."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Iterable, Iterator
from typing import Any, Self, SupportsIndex, overload

import numpy as np

from pcac_plugin.container.frame import FrameParts, Label
from pcac_plugin.container.frame_table import FrameTable
from pcac_plugin.container.source import File, Source, is_local, name_of
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import naming
from pcac_plugin.model.options import check_threads
from pcac_plugin.pipeline.frames.chain import ChainedReader, Link
from pcac_plugin.pipeline.reader import Reader

FrameKey = SupportsIndex | str  # a frame's index, from 0 or from the end, or its name


class FrameReader:
    """The frames that a file had when it was opened, as a sequence of clouds. It can be pickled and forked."""

    def __init__(self, file: File, *, threads: int | None = None, max_bytes: float | None = None) -> None:
        check_threads(threads)
        self._name, self._threads, self._max_bytes = name_of(file), threads, max_bytes
        self._file = os.path.abspath(str(self._name)) if is_local(file) else file  # a worker may be in another folder
        self._opened: tuple[int, Source] | None = os.getpid(), Source(file)
        self._index_of: dict[str, int] = {}  # by name
        self._recent: dict[int, Link] = {}  # to the frame last opened and the one before, if others may need them
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._read_table()
            on_failure.pop_all()

    @property
    def names(self) -> list[str | None]:
        return [label.name for label in self._labels]

    @property
    def times(self) -> np.ndarray:
        """As they were given: int64 nanoseconds or datetime64[ns]. If some lack one or they are mixed, objects."""
        times = [label.time for label in self._labels]
        kinds = set(map(type, times))
        return np.array(times, "M8[ns]" if kinds == {np.datetime64} else np.int64 if kinds <= {int} else object)

    @property
    def counts(self) -> np.ndarray:
        """The number of points in each frame."""
        return np.array([label.points for label in self._labels], np.int64)

    @property
    def sizes_bytes(self) -> np.ndarray:
        return self._table.sizes.copy()

    def index(self, frame: FrameKey) -> int:
        """The frame's index from 0. Raises KeyError for an unknown name, and IndexError past either end."""
        where = self._name or "the file"
        if isinstance(frame, str):
            self._index_of = self._index_of or {name: at for at, name in reversed([*enumerate(self.names)]) if name}
            if frame not in self._index_of:
                raise KeyError(f"{where} has no frame named {frame!r}")
            return self._index_of[frame]
        if not -len(self) <= operator.index(frame) < len(self):
            raise IndexError(f"{where} has {len(self):,} frames, numbered from 0, so there is no frame {frame}")
        return operator.index(frame) % len(self)

    def read(self, frame: FrameKey, *, bounds: Any = None, attributes: Iterable[str] | None = None) -> Cloud:
        """One frame, or its points in the box (low, high), with all attributes or the named ones."""
        return self.open(frame).read(bounds=bounds, attributes=attributes)

    def open(self, frame: FrameKey) -> Reader:
        """One frame as `pcac.open` gives a file, with its `info` and `metadata`. It holds the frame in memory."""
        index, recent = self.index(frame), self._recent
        chain = [self._parts(index)]
        while chain[-1].is_predicted and (before := index - len(chain)) >= 0 and before not in recent:
            chain.append(self._parts(before, f"frame {index} is predicted from it, and it"))
        links = {index - len(chain): recent.get(index - len(chain))}
        for at, parts in enumerate(reversed(chain), index - len(chain) + 1):
            reader = ChainedReader(parts, links[at - 1], threads=self._threads, max_bytes=self._max_bytes)
            reader.link = recent.get(at, reader.link)  # which may have been decoded
            links = {at - 1: links[at - 1], at: reader.link}
        self._recent = {at: link for at, link in links.items() if link is not None}
        return reader

    def refresh(self) -> None:
        """Take in the frames that a writer has added since the file was opened."""
        self._source.close()
        self._opened = os.getpid(), Source(self._file)
        self._read_table()

    def close(self) -> None:
        if self._opened is not None and self._opened[0] == os.getpid():
            self._opened[1].close()
        self._opened, self._recent = None, {}

    @overload
    def __getitem__(self, frame: FrameKey) -> Cloud: ...
    @overload
    def __getitem__(self, frame: slice) -> list[Cloud]: ...
    def __getitem__(self, frame: FrameKey | slice) -> Cloud | list[Cloud]:
        return [*map(self.read, range(len(self))[frame])] if isinstance(frame, slice) else self.read(frame)

    def __contains__(self, name: object) -> bool:
        return name is not None and name in self.names

    def __iter__(self) -> Iterator[Cloud]:
        return map(self.read, range(len(self)))

    def __len__(self) -> int:
        return len(self._table)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": (0, None), "_recent": {}}

    @property
    def _source(self) -> Source:
        """Each process opens the file for itself, since a connection or a file's position cannot be shared."""
        if self._opened is None:
            raise ValueError(f"{self._name or 'the file'} is closed")
        if self._opened[0] != os.getpid():
            self._opened = os.getpid(), Source(self._file)
        return self._opened[1]

    @property
    def _labels(self) -> list[Label]:
        with naming(self._name):
            return self._table.labels(self._source)

    def _parts(self, index: int, what: str = "it") -> FrameParts:
        name = f"{self._name or 'the file'}: frame {index}"
        with naming(name):
            return FrameParts(self._table.place(index).read(self._source, what), name)

    def _read_table(self) -> None:
        with naming(self._name):
            self._table = FrameTable.read(self._source)
        self._index_of, self._recent = {}, {}
