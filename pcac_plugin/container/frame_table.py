"""Where a file's frames lie: from its index if it has one, else from a walk along its parts (spec/frames.md)."""

from __future__ import annotations

import contextlib
import functools
import io
from collections.abc import Sequence

import construct as cs
import numpy as np

from pcac_plugin.container import layout, limits, values
from pcac_plugin.container.frame import Label, as_time, clock_and_ticks, peek_label
from pcac_plugin.container.index import Place
from pcac_plugin.container.scalars import Uint, build_uints, parse_uints
from pcac_plugin.container.scan import scan_parts
from pcac_plugin.container.source import Source
from pcac_plugin.model.errors import CorruptError, UnsupportedError

OPENING = layout.SIGNATURE + layout.build_part(layout.FRAMES, b"")

_INDEX_BYTES = layout.FrameIndex.index_bytes.subcon
_TAIL_BYTES = _INDEX_BYTES.sizeof() + layout.CHECKSUM_BYTES
_LEAST_FRAME_BYTES = 16


class FrameTable:
    """The `offsets` and `sizes` of the frames' parts. A frame that is damaged keeps its place, so that none moves."""

    def __init__(self, offsets: np.ndarray, sizes: np.ndarray) -> None:
        self.offsets, self.sizes = offsets, sizes
        self._indexed: tuple[np.ndarray, bytes] | None = None  # the counts, and the packed times and names
        self._labels: list[Label] | None = None

    @classmethod
    def read(cls, source: Source) -> FrameTable:
        _check_opening(source)
        return cls.from_index(source) or cls.from_walk(source)

    @classmethod
    def from_index(cls, source: Source) -> FrameTable | None:
        """None if the file does not end in a sound index of all of it."""
        tail = source.read(max(source.size_bytes - _TAIL_BYTES, 0), _TAIL_BYTES)
        size_bytes = _INDEX_BYTES.parse(tail) if len(tail) == _TAIL_BYTES else 0
        offset = source.size_bytes - size_bytes
        if offset < len(OPENING) or source.read(offset, len(layout.FRAME_INDEX)) != layout.FRAME_INDEX:
            return None
        try:
            payload = source.part(offset, "the index", size_bytes).payload
        except CorruptError:
            return None
        index = layout.parse(layout.FrameIndex, payload, "the index")
        numbers = parse_uints(index.frames, "the index")
        if len(numbers) % 2:
            raise CorruptError("the index lacks the count of its last frame")
        sizes, counts = numbers.reshape(-1, 2).T
        if len(OPENING) + sum(sizes.tolist()) != offset:
            return None
        table = cls(len(OPENING) + np.cumsum(sizes) - sizes, sizes)
        table._indexed = counts, index.labels
        return table

    @classmethod
    def from_walk(cls, source: Source) -> FrameTable:
        """Steps from part to part by their stated sizes, and checks checksums only where that leads astray."""
        places: list[tuple[int, int]] = []
        trusted, offset = 0, len(OPENING)  # the first `trusted` places end in a sound frame
        while True:
            while size_bytes := _stated_frame_bytes(source, offset):
                places.append((offset, size_bytes))
                offset += size_bytes
            while len(places) > trusted and not _is_sound(source, *places[-1]):
                offset = places.pop()[0]
            found = next((place for place in scan_parts(source, offset) if place.tag == layout.FRAME), None)
            if found is None:
                return cls(*np.array(places, np.int64).reshape(-1, 2).T)
            places += [*_missing(source, places, offset, found), (found.offset, found.size_bytes)]
            trusted, offset = len(places), found.offset + found.size_bytes

    def __len__(self) -> int:
        return len(self.sizes)

    def __bool__(self) -> bool:
        return True

    @property
    def end(self) -> int:
        """Where the next frame belongs."""
        return int(self.offsets[-1] + self.sizes[-1]) if len(self) else len(OPENING)

    @property
    def has_gaps(self) -> bool:
        return self.end != len(OPENING) + int(self.sizes.sum())

    def place(self, index: int) -> Place:
        return Place(layout.FRAME, int(self.offsets[index]), int(self.sizes[index]))

    def labels(self, source: Source) -> list[Label]:
        if self._labels is None:
            peek = functools.partial(self._peek, source)
            self._labels = _unpack_labels(*self._indexed, source) if self._indexed else [*map(peek, range(len(self)))]
        return self._labels

    def _peek(self, source: Source, index: int) -> Label:
        with contextlib.suppress(CorruptError, UnsupportedError):  # reading the frame will say what is wrong
            return peek_label(source, *self.place(index)[1:])[1]
        return Label()


def holds_frames(source: Source) -> bool:
    return source.read(len(layout.SIGNATURE), len(layout.FRAMES)) == layout.FRAMES


def build_frame_index(sizes: Sequence[int], labels: Sequence[Label]) -> bytes:
    """The whole part."""
    packed = b""
    if any(label.time is not None or label.name for label in labels):
        clocks, ticks = np.array([clock_and_ticks(label.time) for label in labels], "<i8").T
        packed = values.pack([clocks.astype(np.uint8), ticks, [label.name or "" for label in labels]])
    frames = build_uints(number for size, label in zip(sizes, labels, strict=True) for number in (size, label.points))

    def part(index_bytes: int) -> bytes:
        payload = layout.build(layout.FrameIndex, {"frames": frames, "labels": packed, "index_bytes": index_bytes})
        return layout.build_part(layout.FRAME_INDEX, payload)

    return part(len(part(0)))


def _check_opening(source: Source) -> None:
    source.check_signature()
    if not holds_frames(source):
        raise UnsupportedError("it holds one cloud, not frames; use read")
    if source.part(len(layout.SIGNATURE), "the start of the file").payload:
        raise UnsupportedError("its frames are of a kind that this release does not know")


def _unpack_labels(counts: np.ndarray, packed: bytes, source: Source) -> list[Label]:
    if not packed:
        return [*map(Label, counts.tolist())]
    match values.unpack(packed, limits.allowed_bytes(source.size_bytes)):
        case [np.ndarray() as clocks, np.ndarray() as ticks, list(names)] if (
            (clocks.dtype.str, ticks.dtype.str) == ("|u1", "<i8")
            and clocks.shape == ticks.shape == counts.shape == (len(names),)
            and clocks.max(initial=0) <= layout.DATE
            and all(isinstance(name, str) for name in names)
        ):
            times = map(as_time, clocks.tolist(), ticks.tolist())
            return [*map(Label, counts.tolist(), times, (name or None for name in names))]
    raise CorruptError("the index does not give each frame a time and a name")


def _stated_frame_bytes(source: Source, offset: int) -> int:
    """The size of the frame's part at `offset`, or 0 if there is none or it would pass the end of the file."""
    stream = io.BytesIO(source.read(offset, layout.PART_START_BYTES))
    if stream.read(len(layout.FRAME)) != layout.FRAME:
        return 0
    try:
        size_bytes = Uint.read(stream) + stream.tell() + layout.CHECKSUM_BYTES
    except cs.ConstructError:
        return 0
    return size_bytes if offset + size_bytes <= source.size_bytes else 0


def _is_sound(source: Source, offset: int, size_bytes: int) -> bool:
    try:
        source.part(offset, "a frame", size_bytes)
    except CorruptError:
        return False
    return True


def _missing(source: Source, places: list[tuple[int, int]], offset: int, found: Place) -> list[tuple[int, int]]:
    """Places for the frames that the numbers show to be lost between `offset` and a sound frame."""
    before = peek_label(source, *places[-1])[0] if places else -1
    gap_bytes = found.offset - offset
    count = min(peek_label(source, found.offset, found.size_bytes)[0] - before - 1, gap_bytes // _LEAST_FRAME_BYTES)
    return [(offset, gap_bytes), *[(found.offset, 0)] * (count - 1)] if count > 0 else []
