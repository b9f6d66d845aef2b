"""Which coder codes what in a chunk (spec/chunk.md)."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from pcac_plugin.coders.columns import field
from pcac_plugin.coders.columns.advice import Arrangement, Survey
from pcac_plugin.coders.columns.field import Commons
from pcac_plugin.coders.columns.forms import Form, step_form
from pcac_plugin.coders.columns.reduction import reduce_table, to_table, word_type
from pcac_plugin.coders.exact import attributes as exact
from pcac_plugin.coders.exact.positions import Coded, PositionEncoder, decode_positions
from pcac_plugin.coders.lossy_color import coder as lossy
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.numerics.entropy.numbers import Reader, within


def encode_chunk(cloud: Cloud, header: Header, options: Options) -> tuple[list[Stream], np.ndarray | None]:
    """The chunk's streams, and None or the indices `order` such that they decode to `cloud[order]`.

    A field of the header that the cloud lacks is left for the caller to code.
    """
    commons, survey = Commons(len(cloud)), Survey(cloud.positions, options.effort)
    coded = _encode_positions(cloud, header, options, commons, survey)
    streams, order = _streams(0, Coder.OCTREE, coded.data, coded.octree), coded.order
    positions = _take(cloud.positions, order)
    commons.positions = _searchable(positions)
    if coded.arrangement != Arrangement.GIVEN:
        survey = Survey(positions, options.effort, coded.arrangement)
    for index, (name, _, _) in enumerate(header.fields):
        if index == 0 or name not in cloud.attributes:
            continue
        values = _take(cloud.attributes[name], order)
        if _is_lossy(header, index):
            streams += lossy.encode_colors(positions, values, header)
        elif values.size:
            hints = [step_form(options.steps[name])] if name in options.steps else []
            model = header.model if name == "colors" else None
            streams += _streams(
                index, Coder.LEARNED_COLOR, *exact.encode(values, hints, index, commons, survey, model, coded.dense)
            )
    return streams, order


def decode_chunk(
    streams: Sequence[Stream], count: int, header: Header, wanted: Collection[str] | None = None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The positions, and the attributes named in `wanted` (all if None)."""
    by_field: dict[int, list[Stream]] = {}
    for stream in streams:
        by_field.setdefault(stream.field, []).append(stream)
    commons, (_, dtype, _) = Commons(count), header.fields[0]
    data, tree = _parts(by_field.get(0, []), Coder.OCTREE)
    head = field.read_head(data, (count, 3), np.dtype(dtype))
    within("the number of fields that positions need", len(head.needs), 0, 0)
    positions, commons.offers[0] = decode_positions(head, tree, commons, header.model)
    commons.positions = _searchable(positions)
    chosen = {index for index, each in enumerate(header.fields) if index and (wanted is None or each.name in wanted)}
    attributes = {}
    for index in _with_needs(chosen, by_field, header):
        name, dtype, shape = header.fields[index]
        if _is_lossy(header, index):
            values = lossy.decode_colors(by_field.get(index, []), positions, header)
        else:
            data, colors = _parts(by_field.get(index, []), Coder.LEARNED_COLOR)
            values = exact.decode(data, colors, (count, *shape), np.dtype(dtype), index, commons, header.model)
        if index in chosen:
            attributes[name] = values
    return positions, attributes


def _encode_positions(cloud: Cloud, header: Header, options: Options, commons: Commons, survey: Survey) -> Coded:
    """Here the order takes in the holes too."""
    reduced = reduce_table(to_table(cloud.positions), _position_hints(cloud, options))
    kept = {name: values for name, values in cloud.attributes.items() if not (header.lossy and name == "colors")}
    coded = PositionEncoder(reduced, commons, survey, header.model, options.keep_order).encode(kept)
    commons.offers[0], order = coded.offers, coded.order
    if order is not None and reduced.present is not None:
        order = np.concatenate([np.flatnonzero(reduced.present)[order], np.flatnonzero(~reduced.present)])
    return coded._replace(order=order)


def _position_hints(cloud: Cloud, options: Options) -> list[list[Form]]:
    """For each axis, the grids that it probably lies on."""
    if options.precision is not None:
        return [[step_form(options.precision)]] * 3
    try:
        grid = cloud.metadata["position_grid"]
        scale, offset = np.array([grid["scale"], grid["offset"]], np.float64).reshape(2, 3).tolist()
    except (KeyError, TypeError, ValueError, IndexError, OverflowError):  # metadata is the user's, and may be anything
        return []
    sound = all(0 < step < np.inf for step in scale) and np.isfinite(offset).all()
    return [[Form(step, 1.0, start + 0.0)] for step, start in zip(scale, offset, strict=True)] if sound else []


def _with_needs(chosen: set[int], by_field: dict[int, list[Stream]], header: Header) -> list[int]:
    """The chosen fields, and those that they borrow columns from, in the order of decoding."""
    needed = set(chosen)
    for index in range(len(header.fields) - 1, 0, -1):
        if index in needed and not _is_lossy(header, index):
            for distance in field.read_needs(Reader(_parts(by_field.get(index, []), Coder.LEARNED_COLOR)[0])):
                needed.add(within("a field that another needs", index - distance, 1, index - 1))
    return sorted(needed)


def _streams(index: int, special: Coder, data: bytes, special_data: bytes | None) -> list[Stream]:
    """An exact field's streams. One of columns that has no bytes is left out."""
    streams = [Stream(index, Coder.COLUMNS, data)] if data else []
    return streams if special_data is None else [*streams, Stream(index, special, special_data)]


def _parts(streams: list[Stream], special: Coder) -> tuple[bytes, bytes | None]:
    """The inverse of `_streams`."""
    parts = {stream.coder: stream.data for stream in streams}
    if len(parts) != len(streams) or parts.keys() - {Coder.COLUMNS, special}:
        raise CorruptError(
            f"field {streams[0].field} cannot have streams of coders {[int(s.coder) for s in streams[:8]]}"
        )
    return parts.get(Coder.COLUMNS, b""), parts.get(special)


def _is_lossy(header: Header, index: int) -> bool:
    return header.lossy is not None and header.fields[index].name == "colors"


def _searchable(positions: np.ndarray) -> np.ndarray | None:
    """Extended precision means different numbers on different machines, so no neighbours are found by it."""
    return positions if word_type(positions.dtype).itemsize == positions.itemsize else None


def _take(values: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    return values if order is None else values.take(order, axis=0)
