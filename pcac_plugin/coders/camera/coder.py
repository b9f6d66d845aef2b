"""The coder of a chunk that a depth camera took (spec/camera.md)."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders import table
from pcac_plugin.coders.camera.image import DepthImage
from pcac_plugin.coders.camera.intensity import is_intensity, read_intensity, write_intensity
from pcac_plugin.coders.camera.layout import Layout, spread_rows
from pcac_plugin.coders.camera.nested import NestingReader, NestingWriter
from pcac_plugin.coders.camera.pinhole import FLOAT_TYPES, PinholeCamera
from pcac_plugin.coders.camera.projection import project
from pcac_plugin.coders.camera.stream import read_image, write_image
from pcac_plugin.coders.interface import CodedField, FieldCoder
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options


def coder_for(camera: PinholeCamera, positions: np.ndarray, header: Header) -> CameraCoder | None:
    """None if the camera, which fits a sample, fails the points as a whole."""
    image = project(positions, camera)
    return None if image is None else CameraCoder(header, len(positions), image)


class CameraCoder(FieldCoder):
    """The positions are one stream. Each exact attribute goes to a plain coder, in the image's rows."""

    _layout: Layout  # set by the positions, which come first

    def __init__(self, header: Header, count: int, image: DepthImage | None = None) -> None:
        """Only an encoder has the `image` beforehand."""
        super().__init__(header, count)
        self._image = image
        self._started: dict[table.Row, FieldCoder] = {}

    def encode(self, field: int, cloud: Cloud, options: Options) -> CodedField:
        if field == 0:
            return self._encode_positions(options)
        name, layout = self.header.fields[field].name, self._layout
        values = layout.points_to_rows(cloud.attributes[name])
        if is_intensity(values):
            write_intensity(out := NestingWriter(self.header, options), values, layout)
            return CodedField([Stream(field, Coder.INTENSITY, bytes(out.data))])
        rows = Cloud(layout.positions, {name: values}, color_range=cloud.color_range)
        return self._plain(table.CODERS[options.effort_settings.exact_coder]).encode(field, rows, options)

    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        if field == 0:
            return self._decode_positions(streams)
        if _coders(streams) == [Coder.INTENSITY]:
            return self._decode_intensity(field, streams[0].data)
        coder = self._plain(table.plain_row_for_streams(self.header, field, streams))
        return self._layout.rows_to_points(coder.decode(field, streams, self._layout.positions))

    def needs(self, field: int, streams: Sequence[Stream]) -> list[int]:
        if _coders(streams) == [Coder.INTENSITY]:
            return []
        return table.plain_row_for_streams(self.header, field, streams).start(self.header, 0).needs(field, streams)

    def _encode_positions(self, options: Options) -> CodedField:
        assert self._image is not None
        image, order = self._image, None
        if not options.keep_order:
            image, order = dataclasses.replace(image, places=None), image.places
        shape = image.pixels, image.width, len(image.strays)
        spread = spread_rows(*shape) if options.effort_settings.spread_pixels else None
        self._layout = Layout(*shape, spread, image.places)
        out = NestingWriter(self.header, options)
        write_image(out, image, self._layout)
        return CodedField([Stream(0, Coder.CAMERA, bytes(out.data))], order)

    def _decode_positions(self, streams: Sequence[Stream]) -> np.ndarray:
        dtype = self.header.fields[0].dtype
        if _coders(streams) != [Coder.CAMERA] or dtype not in FLOAT_TYPES:
            raise CorruptError("a camera's positions must be float32 or float64, and have one stream")
        self._image, self._layout = read_image(NestingReader(streams[0].data, self.header), self.count, np.dtype(dtype))
        return self._layout.in_chunk_order(self._image.positions())

    def _decode_intensity(self, field: int, data: bytes) -> np.ndarray:
        name, dtype, shape = self.header.fields[field]
        if self._image is None or dtype not in FLOAT_TYPES or shape != (3,):
            raise CorruptError(f"{name!r} cannot be an intensity, which is three floats for each point of a camera")
        values = read_intensity(NestingReader(data, self.header), np.dtype(dtype), self._layout)
        return self._layout.rows_to_points(values)

    def _plain(self, row: table.Row) -> FieldCoder:
        if row not in self._started:
            self._started[row] = row.start(self.header, self._layout.rows)
        return self._started[row]


def _coders(streams: Sequence[Stream]) -> list[int]:
    return [stream.coder for stream in streams]
