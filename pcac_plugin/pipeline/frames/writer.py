"""Write a file of frames in place, so that each frame is safe as soon as it has been appended."""

from __future__ import annotations

import contextlib
import errno
import io
import math
import os
import threading
from collections.abc import Collection
from numbers import Integral
from typing import Any, BinaryIO, Self, cast

import numpy as np

from pcac_plugin.container import layout, limits
from pcac_plugin.container.frame import FrameParts, Time, pack_frame
from pcac_plugin.container.frame_table import OPENING, FrameTable, build_frame_index
from pcac_plugin.container.source import File, Source, is_local, name_of
from pcac_plugin.model.arrays import CloudLike, as_cloud
from pcac_plugin.model.cloud import Cloud, as_names, check_droppable, without
from pcac_plugin.model.errors import CorruptError, naming
from pcac_plugin.model.options import Options, check_key_interval
from pcac_plugin.pipeline.encoder import prepare, write_cloud
from pcac_plugin.pipeline.frames.chain import ChainedReader, Link
from pcac_plugin.pipeline.prediction import FramePrediction
from pcac_plugin.runtime.appending import AppendedFile


class FrameWriter:
    """A file that takes one frame after another. `close` adds an index, which only makes it quicker to open."""

    def __init__(
        self,
        file: File,
        *,
        append: bool = False,
        overwrite: bool = False,
        key_interval: int = 1,
        drop: Collection[str] = (),
        **options: Any,
    ) -> None:
        self._key_interval = check_key_interval(key_interval)
        self._previous: Link | None = None  # the last frame, if the next may be predicted from it
        self._options, self._drop, self._lock = Options(**options), as_names(drop), threading.Lock()
        self._name = name_of(file) or "the file"
        output = _opened(file, append, overwrite)
        with contextlib.ExitStack() as on_failure, naming(self._name):
            on_failure.callback(output.close)
            self._resume(Source(output.file))  # type: ignore[arg-type]
            on_failure.pop_all()
        self._output: AppendedFile | _BorrowedFile | None = output
        self._process = os.getpid()

    def append(self, cloud: CloudLike, *, time: Time | None = None, name: str | None = None) -> None:
        """Add a frame. Once this returns, the frame survives a kill; if it raises, the file is as it was.

        time: whole nanoseconds, or a NumPy datetime64.
        name: text that no other frame of the file has.
        """
        time, cloud = _checked_time(time), as_cloud(cloud)
        with self._lock, naming(self._name):
            if self._output is None:
                raise ValueError(f"{self._name} is closed")
            self._check_name(name)
            if not self._sizes:  # a later frame may lack a field
                check_droppable(cloud, self._drop)
            cloud = without(prepare(cloud, self._options), self._drop)
            is_reference = (len(self) + 1) % self._key_interval > 0 and len(cloud) <= limits.MAX_REFERENCE_POINTS
            coded, decoded = self._encode(cloud, is_reference)
            payload, label = pack_frame(Source(coded), len(self), time, name, is_reference)
            link = self._link_to(payload, decoded) if is_reference else None
            part = layout.build_part(layout.FRAME, payload)
            self._output.write_at(self._end, part)
            self._end += len(part)
            self._sizes.append(len(part))
            self._labels.append(label)
            self._names.add(name)
            self._previous = link

    def close(self) -> None:
        with self._lock:
            output, self._output, self._previous = self._output, None, None
            if output is not None:
                with contextlib.closing(output):
                    if os.getpid() == self._process:
                        output.write_at(self._end, build_frame_index(self._sizes, self._labels))

    def __len__(self) -> int:
        return len(self._sizes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _encode(self, cloud: Cloud, is_reference: bool) -> tuple[io.BytesIO, Cloud | None]:
        """The cloud as a file of its own, and what that decodes to if it is needed and known.

        A target is met only roughly, so with one only a trial shows whether prediction pays.
        """
        previous = None if self._previous is None else self._previous.cloud()
        results = []
        for each in (None, previous) if previous is not None and self._options.target else (previous,):
            file, prediction = io.BytesIO(), FramePrediction(each, gathers=is_reference)
            write_cloud(file, cloud, self._options, prediction=prediction)
            results.append((file, prediction.decoded()))
        return min(results, key=lambda result: result[0].seek(0, os.SEEK_END))

    def _link_to(self, payload: bytes, decoded: Cloud | None) -> Link | None:
        parts, threads = FrameParts(payload, None), self._options.threads
        reader = ChainedReader(parts, self._previous, threads=threads, max_bytes=math.inf)
        if decoded is not None:
            reader.keep(decoded)
        return reader.link

    def _resume(self, source: Source) -> None:
        table = FrameTable.read(source)
        if table.has_gaps:
            raise CorruptError("it has bytes between its frames; recover it to a new file, and add to that")
        self._end, self._sizes, self._labels = table.end, table.sizes.tolist(), table.labels(source)
        self._names = {label.name for label in self._labels}

    def _check_name(self, name: object) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise TypeError(f"a frame's name must be text that is not empty, not {name!r}")
        if name is not None and name in self._names:
            raise ValueError(f"{self._name} already has a frame named {name!r}")


class _BorrowedFile:
    """A caller's empty, seekable file, which the caller keeps safe and closes."""

    def __init__(self, file: BinaryIO) -> None:
        if not file.seekable() or file.seek(0, os.SEEK_END):
            raise ValueError("an open file must be seekable and empty to take frames; to add to one, give its path")
        self.file = io.BytesIO(OPENING)  # what there is to resume from
        self._file = file
        file.write(OPENING)

    def write_at(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        self._file.write(data)

    def close(self) -> None:
        self._file.flush()


def _opened(file: File, append: bool, overwrite: bool) -> AppendedFile | _BorrowedFile:
    if hasattr(file, "write"):
        return _BorrowedFile(cast(BinaryIO, file))
    if not is_local(file):
        raise ValueError(f"frames are written in place, so they need a local path, not {name_of(file) or file!r}")
    path = str(name_of(file))
    try:
        return AppendedFile(path, OPENING, may_exist=append or overwrite, replace=overwrite and not append)
    except FileExistsError:
        advice = "The file exists; open it with 'a' to add frames, or pass overwrite=True"
        raise FileExistsError(errno.EEXIST, advice, path) from None


def _checked_time(time: object) -> Time | None:
    if time is None or (isinstance(time, np.datetime64) and np.isnat(time)):
        return None
    if isinstance(time, np.datetime64):
        with contextlib.suppress(OverflowError):
            if (exact := time.astype("M8[ns]")).astype(time.dtype) == time:
                return exact
    elif isinstance(time, bool | np.timedelta64) or not isinstance(time, Integral):
        raise TypeError(f"a frame's time must be whole nanoseconds or a numpy.datetime64, not {time!r}")
    elif -(2**63) <= int(time) < 2**63:
        return int(time)
    raise ValueError(f"the time {time} is not a whole number of nanoseconds that 64 bits can hold")
