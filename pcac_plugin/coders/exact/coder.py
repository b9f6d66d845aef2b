"""The exact coder of the efforts that use kernels (spec/chunk.md, "Exact fields")."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcac_plugin.coders.columns.context import ChunkContext
from pcac_plugin.coders.columns.field import ColumnStreamReader, read_dependencies
from pcac_plugin.coders.columns.parameters import Pace, ParameterReader, within
from pcac_plugin.coders.columns.planning.analysis import ChunkAnalysis, RowOrder
from pcac_plugin.coders.exact import attributes
from pcac_plugin.coders.exact.positions import PositionEncoder, decode_positions
from pcac_plugin.coders.exact.surveys import on_stated_grid
from pcac_plugin.coders.integers.hints import grid_hints
from pcac_plugin.coders.integers.tables import to_integers, to_words, word_type
from pcac_plugin.coders.interface import UPSAMPLED, CodedField, FieldCoder
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options

# Smaller chunks would lose too many bytes for the time that they save: at the quick pace, and at a survey's lean one.
_QUICK_POINTS, _SURVEY_POINTS = 1 << 13, 1 << 15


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
        self._analysis = self._analysis or self._analyze(cloud, options)
        hints = grid_hints(self.header, field, cloud)
        model = self.header.model if name == "colors" else None
        columns, learned = attributes.encode(values, hints, field, self._chunk, self._analysis, model, self._is_dense)
        return CodedField(_as_streams(field, columns, learned, self._analysis.pace))

    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        _, dtype, shape = self.header.fields[field]
        columns, is_paced, learned = _from_streams(field, streams)
        if 0 in (self.count, *shape):
            return np.zeros((self.count, *shape), dtype)
        reader = ColumnStreamReader(columns, (self.count, *shape), np.dtype(dtype), is_paced)
        chunk, model = self._chunk, self.header.model
        if positions is not None:
            chunk.positions = _searchable(positions)
            return attributes.decode(reader, learned, field, chunk, model)
        within("the number of fields that positions need", len(reader.dependencies), 0, 0)
        positions, chunk.shared[0] = decode_positions(reader, learned, chunk, model)
        return positions

    def needs(self, field: int, streams: Sequence[Stream]) -> list[int]:
        distances = read_dependencies(ParameterReader(*_from_streams(field, streams)[:2]))
        return [within("a field that another needs", field - distance, 1, field - 1) for distance in distances]

    def _analyze(self, cloud: Cloud, options: Options) -> ChunkAnalysis:
        is_survey = "position_grid" in cloud.metadata and self.count >= _SURVEY_POINTS
        effort = options.effort_settings
        effort = effort if self.count >= _QUICK_POINTS else replace(effort, quick_columns=False)
        return ChunkAnalysis(cloud.positions, effort, self._row_order, is_survey)

    def _encode_positions(self, cloud: Cloud, options: Options) -> CodedField:
        hints = grid_hints(self.header, 0, cloud)
        table = on_stated_grid(cloud.positions, hints)
        table = table or to_integers(to_words(cloud.positions), hints)
        analysis, is_lossy = self._analyze(cloud, options), self.header.lossy is not None
        exact = {name: values for name, values in cloud.attributes.items() if not (is_lossy and name == "colors")}
        coded = PositionEncoder(table, self._chunk, analysis, self.header.model, options.keep_order).encode(exact)
        self._chunk.shared[0], order = coded.shared, coded.order
        self._row_order, self._is_dense = coded.row_order, coded.dense
        self._analysis = analysis if coded.row_order == RowOrder.GIVEN else None
        if order is not None and table.present is not None:  # the holes come last
            order = np.concatenate([np.flatnonzero(table.present)[order], np.flatnonzero(~table.present)])
        return CodedField(_as_streams(0, coded.data, coded.octree, analysis.pace), order)


def _learned_coder(field: int) -> Coder:
    return Coder.LEARNED_COLOR if field else Coder.OCTREE


def _as_streams(field: int, columns: bytes, learned: bytes | None, pace: Pace) -> list[Stream]:
    """A stream of columns that has no bytes is left out. One that goes with the octree or the networks is not paced."""
    coder = Coder.PACED_COLUMNS if pace and learned is None else Coder.COLUMNS
    streams = [Stream(field, coder, columns)] if columns else []
    return streams if learned is None else [*streams, Stream(field, _learned_coder(field), learned)]


def _from_streams(field: int, streams: Sequence[Stream]) -> tuple[bytes, bool, bytes | None]:
    """The stream of columns, whether it is paced, and that of the octree or the colour networks."""
    data = {stream.coder: stream.data for stream in streams}
    is_paced = Coder.PACED_COLUMNS in data
    allowed = {Coder.PACED_COLUMNS} if is_paced else {Coder.COLUMNS, _learned_coder(field)}
    if len(data) != len(streams) or data.keys() - allowed:
        raise CorruptError(f"field {field} cannot have streams of coders {[int(each.coder) for each in streams[:8]]}")
    return data.get(Coder.PACED_COLUMNS if is_paced else Coder.COLUMNS, b""), is_paced, data.get(_learned_coder(field))


def _searchable(positions: np.ndarray) -> np.ndarray | None:
    """Extended precision means different numbers on different machines, so no neighbours are found by it."""
    return positions if word_type(positions.dtype).itemsize == positions.itemsize else None
