"""A chunk's fields to streams and back, each through its row of the table of coders (spec/chunk.md)."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders import table
from pcac_plugin.coders.camera.recognition import camera_coder
from pcac_plugin.coders.interface import CodedField, FieldCoder
from pcac_plugin.container.header import Coder, Header, LossyColor, Stream
from pcac_plugin.model.cloud import Cloud, arrays_of, from_arrays, rows
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.model.splats import are_splats


class CodedChunk(NamedTuple):
    streams: list[Stream]
    order: np.ndarray | None  # the chunk decodes to its points in this order

    @property
    def size_bytes(self) -> int:
        return sum(len(stream.data) for stream in self.streams)

    def field_bytes(self, field: int | None) -> int:
        return sum(len(stream.data) for stream in self.streams if stream.field == field)


class ChunkEncoder:
    """One chunk's points on their way to streams. Asked for several settings of lossy colour, it repeats no work.

    sampled: the indices, in decoded order, of the points that `sample` gives.
    """

    def __init__(self, cloud: Cloud, header: Header, options: Options, sampled: np.ndarray | None = None) -> None:
        self.cloud, self.header, self.options = cloud, header, options
        self._sampled = sampled
        self._sampled_colors: dict[LossyColor, np.ndarray] = {}
        self._exact: tuple[CodedChunk, Cloud] | None = None
        self._color_streams: dict[LossyColor, list[Stream]] = {}

    def encode(self, lossy: LossyColor | None) -> CodedChunk:
        """Every stream, with these settings in place of the header's if it has lossy colour."""
        exact, _ = self.exact_fields()
        if lossy is None:
            return exact
        colors = self._color_streams.get(lossy) or self.encode_colors(lossy).streams
        return CodedChunk(sorted(exact.streams + colors, key=lambda stream: stream.field), exact.order)

    def exact_fields(self) -> tuple[CodedChunk, Cloud]:
        """The streams of all but lossy colour, and the points in the order in which they decode."""
        if self._exact is None:
            coder_for = self._start_coders()
            streams, order, _, changed = coder_for(0, self.cloud).encode(0, self.cloud, self.options)
            cloud = self.cloud if order is None else rows(self.cloud, order)
            if changed:
                arrays = [changed.get(field, array) for field, array in enumerate(arrays_of(cloud))]
                cloud = from_arrays(arrays, cloud.attributes)
            for field in range(1, len(self.header.fields)):
                if field != self.header.lossy_field and field not in (changed or ()):
                    streams += coder_for(field, cloud).encode(field, cloud, self.options).streams
            self._exact = CodedChunk(streams, order), cloud
        return self._exact

    def _start_coders(self) -> Callable[[int, Cloud], FieldCoder]:
        """What chooses the coder of each field but lossy colour."""
        header, count = self.header, len(self.cloud)
        plain = table.CODERS[self.options.effort_settings.exact_coder].start(header, count)
        if lossy := table.row_for_positions(self.cloud.metadata):
            return lambda field, _: plain if field else lossy.start(header, count)
        if camera := camera_coder(self.cloud.positions, header):
            return lambda *_: camera
        if not are_splats(self.cloud.attributes):
            return lambda *_: plain
        packed = table.CODERS["packed"].start(header, count)
        return lambda field, cloud: packed if packed.takes(field, cloud, self.options) else plain

    def encode_colors(self, lossy: LossyColor) -> CodedField:
        points = self.exact_fields()[1]
        coded = encode_lossy_colors(
            Cloud(points.positions, points.attributes, self.cloud.metadata), self.header, self.options, lossy
        )
        self._color_streams[lossy] = coded.streams
        if self._sampled is not None and coded.decoded is not None:
            self._sampled_colors[lossy] = coded.decoded()[self._sampled]
        return coded

    def sample(self, coded: CodedChunk, lossy: LossyColor | None) -> Cloud | None:
        """Some of the points, with the values that `coded` decodes to."""
        if self._sampled is None:
            return None
        points = rows(self.exact_fields()[1], self._sampled)
        if lossy is not None and not any(stream.coder == Coder.EXACT_COLOR for stream in coded.streams):
            points.attributes["colors"][:, :3] = self._sampled_colors[lossy]
        return points

    def encode_without_loss(self) -> CodedChunk:
        """A chunk of a lossy file as an exact file would hold it, with a mark that says so."""
        field = self.header.lossy_field
        assert field is not None
        streams, order = self._with_header(self.header.as_exact()).encode(None)
        return CodedChunk([*streams, Stream(field, Coder.EXACT_COLOR, b"")], order)

    def _with_header(self, header: Header) -> ChunkEncoder:
        return ChunkEncoder(self.cloud, header, self.options)


def encode_lossy_colors(cloud: Cloud, header: Header, options: Options, lossy: LossyColor) -> CodedField:
    """The colours of points that are in decoded order."""
    assert header.lossy_field is not None
    coder = table.row_for_profile(lossy.profile).start(dataclasses.replace(header, lossy=lossy), len(cloud))
    return coder.encode(header.lossy_field, cloud, options)


def decode_chunk(
    streams: Sequence[Stream], count: int, header: Header, wanted: Collection[str] | None = None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The positions, and the attributes named in `wanted` (all if None)."""
    by_field: dict[int, list[Stream]] = {field: [] for field in range(len(header.fields))}
    for stream in streams:
        by_field[stream.field].append(stream)
    chosen = [field for field in by_field if field and (wanted is None or header.fields[field].name in wanted)]
    if header.lossy_field is not None and _take_exact_mark(by_field[header.lossy_field]):
        header = header.as_exact()
    coders = _coders_of({0, *chosen}, by_field, header, count)
    positions = coders.pop(0).decode(0, by_field[0], None)
    values = {field: coders[field].decode(field, by_field[field], positions) for field in sorted(coders)}
    return positions, {header.fields[field].name: values[field] for field in chosen}


def _coders_of(
    needed: set[int], by_field: dict[int, list[Stream]], header: Header, count: int
) -> dict[int, FieldCoder]:
    """The coder of each needed field, and of each that those need in turn."""
    started: dict[table.Row, FieldCoder] = {}
    coders = {}
    has_camera = any(stream.coder == Coder.CAMERA for stream in by_field[0])
    for field in reversed(by_field):
        if field in needed:
            row = table.row_for_streams(header, field, by_field[field])
            if has_camera and field not in (0, header.lossy_field):  # exact attributes are in the image's rows
                row = table.CODERS["camera"]
            coders[field] = started[row] = started.get(row) or row.start(header, count)
            needed.update(coders[field].needs(field, by_field[field]) if field else ())
    return coders


def _take_exact_mark(streams: list[Stream]) -> bool:
    marks = [stream for stream in streams if stream.coder == Coder.EXACT_COLOR]
    if len(marks) > 1 or any(mark.data for mark in marks):
        raise CorruptError("the mark of exact colours must be one empty stream")
    streams[:] = [stream for stream in streams if stream.coder != Coder.EXACT_COLOR]
    return bool(marks)
