"""An attribute, bit for bit: as columns, or through the colour networks if it holds 8-bit colours (spec/chunk.md)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcac_plugin.coders import learned_color
from pcac_plugin.coders.columns import field
from pcac_plugin.coders.columns.advice import Adviser, Arrangement, Survey
from pcac_plugin.coders.columns.estimates import tally
from pcac_plugin.coders.columns.field import Commons, Head
from pcac_plugin.coders.columns.planner import find_lattice
from pcac_plugin.coders.columns.trees import Lattice
from pcac_plugin.coders.integers.grids import Grid
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.coders.integers.tables import FEW_POINTS, IntegerTable, to_integers, to_words
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.model.errors import CorruptError

_TRIAL_PATCHES, _PATCH_POINTS = 2, 2048
_WORTH_A_TRIAL = 16_000  # points; fewer are coded both ways
_VARIED = 0.4  # the share of a sample of colours that is distinct
_HEAD_START = 0.95  # the networks have less to learn than the columns, so a sample flatters them


def encode(
    values: np.ndarray,
    hints: Sequence[Grid],
    index: int,
    commons: Commons,
    survey: Survey,
    model: bytes | None,
    dense: bool,
) -> tuple[bytes, bytes | None]:
    """The stream of columns, and that of the networks if they are used. Only colours come with a `model`."""
    words = to_words(values)
    table = to_integers(words, [hints] * words.shape[1] if hints else ())
    learned = None
    if model and (dense or _are_promising(commons.count, survey)) and _can_be_learned(table, words.shape[1], commons):
        both = _is_palette(table) or (not dense and (survey.thorough or commons.count <= _WORTH_A_TRIAL))
        if both or dense or _learned_wins_trial(table, commons, survey, model):
            learned = _encode_learned(table, commons, model)
        if learned and not both:
            return learned
    data = _encode_columns(table, index, commons, survey)
    if learned and sum(map(len, learned)) < len(data):
        del commons.offers[index]
        return learned
    return data, None


def decode(
    data: bytes,
    colors: bytes | None,
    shape: tuple[int, ...],
    dtype: np.dtype,
    index: int,
    commons: Commons,
    model: bytes,
) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, dtype)
    head = field.read_head(data, shape, dtype)
    if colors is not None:
        return field.read_tail(head, _decode_learned(head, colors, commons, model))
    integers, scene = field.read_columns(head, commons, index)
    commons.offers[index] = scene.first
    return field.read_tail(head, integers)


def _encode_columns(table: IntegerTable, index: int, commons: Commons, survey: Survey) -> bytes:
    lanes = survey.lanes(table)
    adviser = Adviser(table, commons.scene(table.rows, table.present, lanes), survey)
    needs = adviser.choose_needs(commons.offers)
    adviser.scene = commons.scene(table.rows, table.present, lanes, needs) if needs else adviser.scene
    out = field.write_head(table, [index - need for need in needs])
    field.write_columns(out, adviser)
    commons.offers[index] = adviser.scene.first
    return field.write_tail(out, table)


def _can_be_learned(table: IntegerTable, width: int, commons: Commons) -> bool:
    whole = width == 3 and table.rows == commons.count and table.present is None
    return whole and commons.positions is not None and bool(np.isfinite(commons.positions).all())


def _are_promising(count: int, survey: Survey) -> bool:
    """In a scanner's order, columns are nearly as small as the networks and several times as fast."""
    return survey.thorough or (count >= FEW_POINTS and (survey.order != Arrangement.GIVEN or survey.search_space))


def _is_palette(table: IntegerTable) -> bool:
    """Whether colours repeat as labels and colour maps do. The networks know only photographs."""
    red, green, blue = (sample_of(column, 1024) for column in table.integers)
    return len(tally(red << 32 ^ green << 16 ^ blue)[0]) < _VARIED * len(red)


def _learned_wins_trial(table: IntegerTable, commons: Commons, survey: Survey, model: bytes) -> bool:
    assert commons.positions is not None
    with np.errstate(over="ignore"):
        rows = sample_patches(commons.positions.astype(np.float64), _TRIAL_PATCHES, _PATCH_POINTS)
    sample, patches = replace(table.reordered(rows), rows=len(rows)), Commons(len(rows))
    patches.positions = commons.positions[rows]
    if (learned := _encode_learned(sample, patches, model)) is None:
        return False
    columns = _encode_columns(sample, 1, patches, survey.for_sample(patches.positions))
    return sum(map(len, learned)) < _HEAD_START * len(columns)


def _encode_learned(table: IntegerTable, commons: Commons, model: bytes) -> tuple[bytes, bytes] | None:
    """None unless each channel is 8-bit levels on a lattice from zero."""
    out, rgb = field.write_head(table), np.empty((table.rows, 3), np.uint8)
    for channel, column in enumerate(table.integers):
        low, high = int(column.min()), int(column.max())
        lattice = Lattice() if high < 256 else find_lattice(column, low, high)
        if low < 0 or lattice.origin or high > 255 * lattice.factor:
            return None
        lattice.write(out)
        rgb[:, channel] = lattice.cells(column)
    assert commons.positions is not None
    return field.write_tail(out, table), learned_color.encode(commons.positions, rgb, model)


def _decode_learned(head: Head, colors: bytes, commons: Commons, model: bytes) -> list[np.ndarray]:
    if commons.positions is None or not _can_be_learned(head.table, head.width, commons):
        raise CorruptError("the colour networks need three finite values and a finite position for each point")
    lattices = [Lattice.read(head.source) for _ in range(3)]
    rgb = learned_color.decode(colors, commons.positions, model)
    return [lattice.values(channel) for lattice, channel in zip(lattices, rgb.T, strict=True)]
