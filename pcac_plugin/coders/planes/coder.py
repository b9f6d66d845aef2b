"""The coder of the instant effort: each field is one stream, which needs no other (spec/planes.md)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders.integers.hints import grid_hints
from pcac_plugin.coders.interface import CodedField, FieldCoder
from pcac_plugin.coders.planes.colors import round_colors
from pcac_plugin.coders.planes.columns import Clues
from pcac_plugin.coders.planes.field import decode_array, encode_array
from pcac_plugin.coders.planes.order import find_stride, is_scattered
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.numerics.morton import curve_order
from pcac_plugin.runtime.heap import keep_freed_memory

keep_freed_memory()


class PlanesCoder(FieldCoder):
    """Lossy colours are rounded to their step, unless that saves nothing, and then coded like any other field."""

    def __init__(self, header: Header, count: int) -> None:
        super().__init__(header, count)
        self._stride: int | None = None

    def encode(self, field: int, cloud: Cloud, options: Options) -> CodedField:
        values, order = cloud.attributes[self.header.fields[field].name] if field else cloud.positions, None
        if not field and not options.keep_order and is_scattered(values):
            order, self._stride = curve_order(as_float64(values)), 0
            values = values.take(order, axis=0)
        if self._stride is None:
            self._stride = cloud.metadata["grid"][0] if "grid" in cloud.metadata else find_stride(cloud.positions)
        data = encode_array(values, grid_hints(self.header, field, cloud), Clues(self._stride))
        if self.header.lossy is None or field != self.header.lossy_field:
            return CodedField([Stream(field, Coder.PLANES, data)], order)
        rounded = round_colors(values, self.header.lossy.q, self.header.color_range)
        if len(rounded_data := encode_array(rounded, (), Clues(self._stride, rounded=True))) < len(data):
            values, data = rounded, rounded_data
        return CodedField([Stream(field, Coder.PLANES, data)], decoded=lambda: values[:, :3])

    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        name, dtype, shape = self.header.fields[field]
        if [stream.coder for stream in streams] != [Coder.PLANES]:
            raise CorruptError(f"{name!r} must have one stream of planes and no other")
        return decode_array(streams[0].data, (self.count, *shape), np.dtype(dtype))
