"""An attribute, bit for bit: as columns, or through the colour networks if it holds 8-bit colours (spec/chunk.md)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcac_plugin.coders import learned_color
from pcac_plugin.coders.columns.context import ChunkContext
from pcac_plugin.coders.columns.field import ColumnStreamReader, ColumnStreamWriter, encode_constant
from pcac_plugin.coders.columns.planning.analysis import ChunkAnalysis, RowOrder
from pcac_plugin.coders.columns.planning.estimates import tally
from pcac_plugin.coders.columns.planning.fields import FieldPlanner
from pcac_plugin.coders.columns.planning.lookups import find_lattice
from pcac_plugin.coders.columns.trees import Lattice
from pcac_plugin.coders.integers.grids import Grid
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.coders.integers.tables import FEW_POINTS, IntegerTable, to_integers, to_words
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.model.errors import CorruptError

_TRIAL_PATCHES, _PATCH_POINTS = 2, 2048
_WORTH_A_TRIAL = 16_000  # points; fewer are coded both ways
_PALETTE_SAMPLE = 1024
_PALETTE_SHARE = 0.4  # of a sample of colours that is distinct; photographs have more
_HEAD_START = 0.95  # the networks have less to learn than the columns, so a sample flatters them


def encode(
    values: np.ndarray,
    hints: Sequence[Sequence[Grid]],
    field: int,
    chunk: ChunkContext,
    analysis: ChunkAnalysis,
    model: bytes | None,
    dense: bool,
) -> tuple[bytes, bytes | None]:
    """The stream of columns, and that of the networks if they are used. Only colours come with a `model`."""
    words = to_words(values)
    if _is_constant(words):
        return encode_constant(to_integers(words[:1], hints), analysis.pace), None
    table = to_integers(words, hints)
    learned = None
    if model and (dense or _networks_may_win(chunk.count, analysis)) and _can_be_learned(table, words.shape[1], chunk):
        try_both = _is_palette(table) or (not dense and (analysis.use_trials or chunk.count <= _WORTH_A_TRIAL))
        if try_both or dense or _networks_win_trial(table, chunk, analysis, model):
            learned = _encode_learned(table, chunk, model)
        if learned and not try_both:
            return learned
    data = _encode_columns(table, field, chunk, analysis)
    if learned and sum(map(len, learned)) < len(data):
        del chunk.shared[field]
        return learned
    return data, None


def decode(
    reader: ColumnStreamReader, learned: bytes | None, field: int, chunk: ChunkContext, model: bytes
) -> np.ndarray:
    if learned is not None:
        return reader.finish(_decode_learned(reader, learned, chunk, model))
    integers, chunk.shared[field] = reader.read_columns(chunk, field)
    return reader.finish(integers)


def _encode_columns(table: IntegerTable, field: int, chunk: ChunkContext, analysis: ChunkAnalysis) -> bytes:
    stated_lanes = analysis.stated_lanes(table.rows)
    planner = FieldPlanner(table, chunk.for_field(table.rows, table.present, stated_lanes), analysis)
    if dependencies := planner.choose_dependencies(chunk.shared):
        planner.context = chunk.for_field(table.rows, table.present, stated_lanes, dependencies)
    writer = ColumnStreamWriter(table, analysis.pace, [field - dependency for dependency in dependencies])
    chunk.shared[field] = writer.write_columns(planner)
    return writer.finish()


def _is_constant(words: np.ndarray) -> bool:
    bits = words.view(f"u{words.itemsize}")
    return words.shape[1] == 1 and bits[0, 0] == bits[-1, 0] and not np.count_nonzero(bits != bits[0, 0])


def _can_be_learned(table: IntegerTable, width: int, chunk: ChunkContext) -> bool:
    whole = width == 3 and table.rows == chunk.count and table.present is None
    return whole and chunk.positions is not None and bool(np.isfinite(chunk.positions).all())


def _networks_may_win(count: int, analysis: ChunkAnalysis) -> bool:
    """In a scanner's order, columns are nearly as small as the networks and several times as fast."""
    if analysis.hurries:
        return False
    return analysis.use_trials or (count >= FEW_POINTS and (analysis.order != RowOrder.GIVEN or analysis.search_space))


def _is_palette(table: IntegerTable) -> bool:
    """Whether colours repeat as labels and colour maps do. The networks know only photographs."""
    red, green, blue = (sample_of(column, _PALETTE_SAMPLE) for column in table.integers)
    return len(tally(red << 32 ^ green << 16 ^ blue)[0]) < _PALETTE_SHARE * len(red)


def _networks_win_trial(table: IntegerTable, chunk: ChunkContext, analysis: ChunkAnalysis, model: bytes) -> bool:
    """Judged by coding a few patches both ways."""
    assert chunk.positions is not None
    with np.errstate(over="ignore"):
        rows = sample_patches(chunk.positions.astype(np.float64), _TRIAL_PATCHES, _PATCH_POINTS)
    sample, patches = replace(table.reordered(rows), rows=len(rows)), ChunkContext(len(rows))
    patches.positions = chunk.positions[rows]
    if (learned := _encode_learned(sample, patches, model)) is None:
        return False
    columns = _encode_columns(sample, 1, patches, ChunkAnalysis(patches.positions, analysis.effort, analysis.order))
    return sum(map(len, learned)) < _HEAD_START * len(columns)


def _encode_learned(table: IntegerTable, chunk: ChunkContext, model: bytes) -> tuple[bytes, bytes] | None:
    """None unless each channel is 8-bit levels on a lattice from zero."""
    writer, rgb = ColumnStreamWriter(table), np.empty((table.rows, 3), np.uint8)
    for channel, column in enumerate(table.integers):
        low, high = int(column.min()), int(column.max())
        lattice = Lattice() if high <= 255 else find_lattice(column, low, high)
        if low < 0 or lattice.origin or high > 255 * lattice.factor:
            return None
        lattice.write(writer)
        rgb[:, channel] = lattice.cells(column)
    assert chunk.positions is not None
    return writer.finish(), learned_color.encode(chunk.positions, rgb, model)


def _decode_learned(reader: ColumnStreamReader, data: bytes, chunk: ChunkContext, model: bytes) -> list[np.ndarray]:
    if chunk.positions is None or not _can_be_learned(reader.table, reader.width, chunk):
        raise CorruptError("the colour networks need three finite values and a finite position for each point")
    lattices = [Lattice.read(reader) for _ in range(3)]
    rgb = learned_color.decode(data, chunk.positions, model)
    return [lattice.values(channel) for lattice, channel in zip(lattices, rgb.T, strict=True)]
