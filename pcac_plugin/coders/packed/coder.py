"""A packed field has a stream that says how codes become its floats, and the streams of those codes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders import table
from pcac_plugin.coders.integers.grids import from_ordinals, ordinals
from pcac_plugin.coders.interface import CodedField, FieldCoder
from pcac_plugin.coders.packed.forms import Unpacking, read_form
from pcac_plugin.coders.packed.packing import Packed, pack
from pcac_plugin.coders.packed.wire import FLOAT, read_array, write_array
from pcac_plugin.coders.planes.wire import ItemReader, ItemWriter
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.model.splats import PALETTE_FIELD, SHAPES, SOURCE_FACTS

_CORRECTION = np.dtype("<i4")


class PackedCoder(FieldCoder):
    """The codes of attributes go to a coder of their own, so they borrow from each other and from no other field."""

    def __init__(self, header: Header, count: int) -> None:
        super().__init__(header, count)
        self._packed: dict[int, Packed] = {}
        self._inner: dict[tuple[table.Row, bool], FieldCoder] = {}

    def takes(self, field: int, cloud: Cloud, options: Options) -> bool:
        """Whether a field of splats has a packed form, which `encode` will then use."""
        name, facts = self.header.fields[field].name, cloud.metadata.get(SOURCE_FACTS)
        if field and name not in SHAPES:
            return False
        values, facts = cloud.attributes[name] if field else cloud.positions, facts if isinstance(facts, dict) else {}
        if packed := pack(name, values, self.header.palette, facts, options.keep_order):
            self._packed[field] = packed
        return packed is not None

    def encode(self, field: int, cloud: Cloud, options: Options) -> CodedField:
        name, (form, codes) = self.header.fields[field].name, self._packed.pop(field)
        unpacking = self._read_form(field, ItemReader(form))
        inner = self._coder_of_codes(table.CODERS[options.effort_settings.exact_coder], field, unpacking)
        coded = inner.encode(field, Cloud(cloud.positions, {name: codes}) if field else Cloud(codes), options)
        values = cloud.attributes[name] if field else cloud.positions
        corrections = ordinals(values) - ordinals(unpacking.floats(codes).reshape(values.shape))
        out = ItemWriter()
        out.number(needs_them := int(corrections.any()))
        if needs_them:
            write_array(out, (corrections if coded.order is None else corrections[coded.order]).astype(_CORRECTION))
        return coded._replace(streams=[Stream(field, Coder.PACKED, form + out.data), *coded.streams])

    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        source, row, others = self._split(field, streams)
        unpacking, shape = self._read_form(field, source), (self.count, *self.header.fields[field].shape)
        codes = self._coder_of_codes(row, field, unpacking).decode(field, others, positions)
        values = unpacking.floats(codes).reshape(shape)
        if source.flag():
            return from_ordinals(ordinals(values) + read_array(source, shape, _CORRECTION), FLOAT)
        return values

    def needs(self, field: int, streams: Sequence[Stream]) -> list[int]:
        _, row, others = self._split(field, streams)
        return row.start(self.header, self.count).needs(field, others)

    def _split(self, field: int, streams: Sequence[Stream]) -> tuple[ItemReader, table.Row, list[Stream]]:
        others = [stream for stream in streams if stream.coder != Coder.PACKED]
        if len(others) != len(streams) - 1:
            raise CorruptError(f"field {field} is packed twice")
        [data] = [stream.data for stream in streams if stream.coder == Coder.PACKED]
        return ItemReader(data), table.plain_row_for_streams(self.header, field, others), others

    def _read_form(self, field: int, source: ItemReader) -> Unpacking:
        name, dtype, shape = self.header.fields[field]
        if dtype != FLOAT.str or 0 in shape:
            raise CorruptError(f"{name!r} cannot be packed, since it has the type {dtype} {shape}")
        unpacking = read_form(source, self.count, shape, self.header.palette if name == PALETTE_FIELD else b"")
        if not field and unpacking.shape != shape:
            raise CorruptError("positions cannot come from a palette")
        return unpacking

    def _coder_of_codes(self, row: table.Row, field: int, unpacking: Unpacking) -> FieldCoder:
        """The coder of the positions' codes or of the attributes', told that this field has the type of its codes."""
        key = row, field > 0
        inner = self._inner[key] = self._inner.get(key) or row.start(self.header, self.count)
        fields = list(inner.header.fields)
        fields[field] = fields[field]._replace(dtype=unpacking.dtype.str, shape=unpacking.shape)
        inner.header = dataclasses.replace(inner.header, fields=tuple(fields), steps=())
        return inner
