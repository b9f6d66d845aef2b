"""The exact coder of the efforts that use kernels (spec/chunk.md, "Exact fields")."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders.columns.context import ChunkContext
from pcac_plugin.coders.columns.field import ColumnStreamReader, read_dependencies
from pcac_plugin.coders.columns.parameters import ParameterReader, within
from pcac_plugin.coders.columns.planning.analysis import ChunkAnalysis, RowOrder
from pcac_plugin.coders.exact import attributes
from pcac_plugin.coders.exact.positions import PositionEncoder, decode_positions
from pcac_plugin.coders.integers.hints import grid_hints
from pcac_plugin.coders.integers.tables import to_integers, to_words, word_type
from pcac_plugin.coders.interface import UPSAMPLED, CodedField, FieldCoder
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options


class ColumnCoder(FieldCoder):
    """Each field is a stream of columns. The octree or the colour networks may take over its integers."""

    def __init__(self, header: Header, count: int) -> None:
        super().__init__(header, count)
        self._chunk = ChunkContext(count)
        self._chunk.forecast = None if header.motion is None else header.motion.forecast()
        self._analysis: ChunkAnalysis | None = None
        self._row_order, self._is_dense = RowOrder.GIVEN, False

    def encode(self, field: int, cloud: Cloud, options: Options) -> CodedField:
        if field == 0:
            return self._encode_positions(cloud, options)
        name = self.header.fields[field].name
        values = cloud.attributes[name]
        if not values.size:
            return CodedField([])
        if UPSAMPLED in cloud.metadata:  # another coder took the positions
            self._row_order, self._is_dense = RowOrder.SORTED, True
        self._chunk.positions = _searchable(cloud.positions)
        self._analysis = self._analysis or ChunkAnalysis(cloud.positions, options.effort_settings, self._row_order)
        hints = grid_hints(self.header, field, cloud)
        model = self.header.model if name == "colors" else None
        columns, learned = attributes.encode(values, hints, field, self._chunk, self._analysis, model, self._is_dense)
        return CodedField(_as_streams(field, columns, learned))

    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        _, dtype, shape = self.header.fields[field]
        columns, learned = _from_streams(field, streams)
        chunk, model = self._chunk, self.header.model
        if positions is not None:
            chunk.positions = _searchable(positions)
            return attributes.decode(columns, learned, (self.count, *shape), np.dtype(dtype), field, chunk, model)
        reader = ColumnStreamReader(columns, (self.count, 3), np.dtype(dtype))
        within("the number of fields that positions need", len(reader.dependencies), 0, 0)
        positions, chunk.shared[0] = decode_positions(reader, learned, chunk, model)
        return positions

    def needs(self, field: int, streams: Sequence[Stream]) -> list[int]:
        distances = read_dependencies(ParameterReader(_from_streams(field, streams)[0]))
        return [within("a field that another needs", field - distance, 1, field - 1) for distance in distances]

    def _encode_positions(self, cloud: Cloud, options: Options) -> CodedField:
        table = to_integers(to_words(cloud.positions), grid_hints(self.header, 0, cloud))
        analysis, is_lossy = ChunkAnalysis(cloud.positions, options.effort_settings), self.header.lossy is not None
        exact = {name: values for name, values in cloud.attributes.items() if not (is_lossy and name == "colors")}
        coded = PositionEncoder(table, self._chunk, analysis, self.header.model, options.keep_order).encode(exact)
        self._chunk.shared[0], order = coded.shared, coded.order
        self._row_order, self._is_dense = coded.row_order, coded.dense
        self._analysis = analysis if coded.row_order == RowOrder.GIVEN else None
        if order is not None and table.present is not None:  # the holes come last
            order = np.concatenate([np.flatnonzero(table.present)[order], np.flatnonzero(~table.present)])
        return CodedField(_as_streams(0, coded.data, coded.octree), order)


def _learned_coder(field: int) -> Coder:
    return Coder.LEARNED_COLOR if field else Coder.OCTREE


def _as_streams(field: int, columns: bytes, learned: bytes | None) -> list[Stream]:
    """A stream of columns that has no bytes is left out."""
    streams = [Stream(field, Coder.COLUMNS, columns)] if columns else []
    return streams if learned is None else [*streams, Stream(field, _learned_coder(field), learned)]


def _from_streams(field: int, streams: Sequence[Stream]) -> tuple[bytes, bytes | None]:
    data = {stream.coder: stream.data for stream in streams}
    if len(data) != len(streams) or data.keys() - {Coder.COLUMNS, _learned_coder(field)}:
        raise CorruptError(f"field {field} cannot have streams of coders {[int(each.coder) for each in streams[:8]]}")
    return data.get(Coder.COLUMNS, b""), data.get(_learned_coder(field))


def _searchable(positions: np.ndarray) -> np.ndarray | None:
    """Extended precision means different numbers on different machines, so no neighbours are found by it."""
    return positions if word_type(positions.dtype).itemsize == positions.itemsize else None
