"""What is sound in a damaged file of frames, found by decoding each of them."""

from __future__ import annotations

from collections import deque
from typing import BinaryIO

from pcac_plugin.container import layout
from pcac_plugin.container.frame import FrameParts, Label, renumbered
from pcac_plugin.container.frame_table import OPENING, FrameTable, build_frame_index
from pcac_plugin.container.source import Source
from pcac_plugin.model.errors import CorruptError, naming
from pcac_plugin.pipeline.frames.chain import ChainedReader, Link
from pcac_plugin.runtime.tasks import Progress


class FramesInspection:
    """The `bad_frames` of a file, the points that it should have and has lost, and its other `problems`."""

    def __init__(self, source: Source, threads: int | None, progress: Progress | None, max_bytes: float | None) -> None:
        self._source, self._threads, self._max_bytes = source, threads, max_bytes
        self.problems: list[str] = []
        self.bad_frames: list[int] = []
        self._sound: dict[int, Label] = {}
        self._last: Link | None = None  # to the frame before, if that is sound
        self._table = self._find_frames()
        labels, done = self._table.labels(source), 0
        self.frames = len(labels)
        self.count = sum(label.points for label in labels)
        for index, label in enumerate(labels):
            self._check_frame(index, label)
            done += label.points
            if progress is not None:
                progress(done, self.count)
        self.lost_points = max(self.count - sum(label.points for label in self._sound.values()), 0)
        if self.bad_frames:
            self.problems.insert(0, f"{len(self.bad_frames):,} of {len(labels):,} frames are lost")

    def save(self, file: BinaryIO) -> None:
        """Write the sound frames to an empty file, without coding them again."""
        file.write(OPENING)
        sizes = []
        for number, index in enumerate(self._sound):
            payload = renumbered(self._table.place(index).read(self._source), number)
            sizes.append(file.write(layout.build_part(layout.FRAME, payload)))
        file.write(build_frame_index(sizes, list(self._sound.values())))

    def _find_frames(self) -> FrameTable:
        source = self._source
        if source.read(0, len(OPENING)) != OPENING:
            self.problems.append("the start of the file is damaged")
        try:
            if table := FrameTable.from_index(source):
                table.labels(source)
                return table
        except CorruptError as error:
            self.problems.append(str(error))
        table = FrameTable.from_walk(source)
        self.problems.append("there is no sound index: the file is still being written, was not closed, or is damaged")
        if table.has_gaps:
            self.problems.append("there are bytes between the frames, as when files are joined end to end")
        tag = source.read(table.end, len(layout.FRAME))
        if tag and not layout.FRAME_INDEX.startswith(tag):
            self.problems.append(f"the last {source.size_bytes - table.end:,} bytes are no whole frame, and are lost")
        return table

    def _check_frame(self, index: int, listed: Label) -> None:
        before, self._last = self._last, None
        try:
            with naming(f"frame {index}"):
                parts = FrameParts(self._table.place(index).read(self._source, "it"), None)
                reader = ChainedReader(parts, before, threads=self._threads, max_bytes=self._max_bytes)
                deque([reader.read()] if parts.is_reference else reader, maxlen=0)
        except CorruptError as error:
            self.bad_frames.append(index)
            self.problems.append(str(error))
            return
        self._sound[index], self._last = parts.label, reader.link
        if repr(parts.label) != repr(listed):
            self.problems.append(f"the index has the wrong count, time or name for frame {index}")
