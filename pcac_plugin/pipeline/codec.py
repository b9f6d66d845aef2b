"""From a cloud to the streams of its chunks, and back. Each function of a chunk is one task for an executor."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder, decode_chunk
from pcac_plugin.coders.fallback import smaller_of_lossy_and_exact
from pcac_plugin.coders.interface import UPSAMPLED
from pcac_plugin.container import limits
from pcac_plugin.container.header import PREDICTING_CODERS, Field, Header, LossyColor, Stream
from pcac_plugin.container.payloads import Chunk
from pcac_plugin.model.bounds import Box, bounds_of
from pcac_plugin.model.cloud import Cloud, arrays_of, concatenate, from_arrays, rows
from pcac_plugin.model.efforts import Effort
from pcac_plugin.model.errors import CorruptError, naming
from pcac_plugin.model.options import Options
from pcac_plugin.model.splats import PALETTE_FIELD, RUN_SPLATS, SOURCE_FACTS, are_splats, comes_in_runs
from pcac_plugin.numerics.networks.models import model_for
from pcac_plugin.pipeline import channels, chunking
from pcac_plugin.pipeline.rounding import round_to_step
from pcac_plugin.runtime import lazy


class Origin(NamedTuple):
    """Where in their group a chunk's points were, unless they were a run."""

    indices: np.ndarray | None = None  # if the order is not kept
    labels: np.ndarray | None = None  # on the first chunk of a group whose chunks interleave


class Piece(NamedTuple):
    """The points of one chunk, before coding."""

    cloud: Cloud
    origin: Origin = Origin()


class Encoded(NamedTuple):
    points: int
    streams: list[Stream]
    bounds: Box | None
    order: np.ndarray | None  # the chunk decodes to its points in this order
    sample: Cloud | None  # candidates for the overview


class Decoded(NamedTuple):
    cloud: Cloud
    inside: np.ndarray | None  # which of the chunk's or group's points these are, unless they are all


def fields_of(cloud: Cloud) -> tuple[Field, ...]:
    named = zip(("positions", *cloud.attributes), arrays_of(cloud), strict=True)
    return tuple(Field(name, array.dtype.str, array.shape[1:]) for name, array in named)


def allocate(fields: Sequence[Field], count: int) -> Cloud:
    arrays = [np.empty((count, *field.shape), field.dtype) for field in fields]
    return from_arrays(arrays, (field.name for field in fields[1:]))


def settle_header(sample: Cloud, color_range: int, options: Options) -> Header:
    """Choose what holds for a whole file, from the cloud or from dense patches of it."""
    model, lossy = model_for(options.effort) if options.effort_settings.learned else b"", None
    if options.lossy_color and len(sample) and "colors" in sample.attributes:
        lossy = lazy.load("pcac_plugin.pipeline.rate").settle_lossy(sample, options, color_range)
    steps = enumerate([options.precision, *map(options.steps.get, sample.attributes)])
    rounded = tuple((field, step) for field, step in steps if step is not None)
    header = Header(fields_of(sample), color_range, model, bool(options.keep_order), lossy, rounded)
    if options.keeps_positions and are_splats(sample.attributes) and PALETTE_FIELD in sample.attributes:
        return replace(header, palette=lazy.load("pcac_plugin.coders.packed.palette").find_palette(sample))
    return replace(header, resample=options.resample, splat_q=options.splat_q)


def row_points(metadata: Mapping[str, Any], most: int) -> int:
    """The width of an organised cloud, if chunks of `most` points can hold whole rows of it, else 1."""
    if comes_in_runs(metadata) and most >= RUN_SPLATS:
        return RUN_SPLATS
    match metadata.get("grid"):
        case [int(width), int(height)] if 1 < width <= most and height > 1:
            return width
    return 1


def cut(group: Cloud, header: Header, metadata: Mapping[str, Any], effort: Effort) -> Iterator[Piece]:
    """Cut points into chunks. With a kept order they must be no more than one group holds."""
    if UPSAMPLED in group.metadata:  # it was cut before it was upsampled
        yield Piece(_chunk_cloud(group, slice(None), header, group.metadata))
        return
    most = chunking.chunk_points(header.fields)
    width = row_points(metadata, most) if header.keep_order else 1
    chunks = chunking.chunk_count(len(group), most - most % width, header.fields, effort)
    known = {**metadata, **group.metadata}
    if header.splat_q and len(group) <= most:  # a cut would hide from the encoder what covers and repeats what
        chunks = 1
    hints = {key: known[key] for key in ("position_grid", SOURCE_FACTS) if key in known}
    are_plain = chunking.are_plain(header.fields, effort)
    needs_runs = chunks == 1 or width > 1 or are_plain
    may_interleave = header.keep_order and width == 1 and not are_plain and header.lossy is None
    has_seams = header.lossy is not None and effort.learned  # also, coding again loses least at the same cuts
    if may_interleave and (scanners := channels.by_channel(group, header, most, effort)):
        yield from _interleaved(group, scanners, header, hints)
    elif header.keep_order and (needs_runs or not chunking.runs_overlap(group.positions, chunks)):
        is_flat = has_seams and width == 1
        for run in (
            chunking.runs_of_planes(group.positions, chunks) if is_flat else chunking.runs(len(group), chunks, width)
        ):
            height, ragged = divmod(run.stop - run.start, width)
            grid = {"grid": [width, height]} if width > 1 and not ragged and "grid" in metadata else {}
            yield Piece(_chunk_cloud(group, run, header, hints | grid))
    elif header.keep_order:
        yield from _interleaved(group, list(chunking.regions(group.positions, chunks, has_seams)), header, hints)
    else:
        for indices in chunking.regions(group.positions, chunks, has_seams):
            yield Piece(_chunk_cloud(group, indices, header, hints), Origin(indices))


def _interleaved(group: Cloud, parts: list[np.ndarray], header: Header, hints: dict[str, Any]) -> Iterator[Piece]:
    """A chunk for each array of ascending indices, with the labels that restore the order."""
    labels = np.empty(len(group), np.uint8)
    for label, indices in enumerate(parts):
        labels[indices] = label
    for label, indices in enumerate(parts):
        yield Piece(_chunk_cloud(group, indices, header, hints), Origin(labels=None if label else labels))


def _chunk_cloud(group: Cloud, which: np.ndarray | slice, header: Header, hints: dict[str, Any]) -> Cloud:
    cloud = rows(group, which)
    cloud.metadata, cloud.color_range = hints, header.color_range
    return cloud


def encode_piece(chunk: ChunkEncoder, lossy: LossyColor | None) -> Encoded:
    coded = chunk.encode(None) if lossy is None else smaller_of_lossy_and_exact(chunk, lossy)
    positions, sample = _as_read(chunk.exact_fields()[1].positions, chunk.header), chunk.sample(coded, lossy)
    if sample is not None:
        sample.positions = _as_read(sample.positions, chunk.header)
    return Encoded(len(positions), coded.streams, bounds_of(positions), coded.order, sample)


def _as_read(positions: np.ndarray, header: Header) -> np.ndarray:
    return round_to_step(positions, header.steps[0][1]) if header.reader_rounds else positions


def decode_piece(
    chunk: Chunk, header: Header, names: Collection[str], box: Box | None = None, previous: Cloud | None = None
) -> Decoded:
    """Positions and the attributes in `names`, of the points in `box`. A frame may be predicted from the `previous`."""
    fields = [field for number, field in enumerate(header.fields) if number == 0 or field.name in names]
    with naming(f"chunk {chunk.number}"):
        if any(stream.coder in PREDICTING_CODERS for stream in chunk.streams):
            decode = lazy.load("pcac_plugin.coders.interframe").decode_predicted_chunk
            positions, attributes = decode(chunk.streams, chunk.points, header, set(names), previous)
        else:
            positions, attributes = decode_chunk(chunk.streams, chunk.points, header, set(names))
        arrays = [positions, *attributes.values()]
        for array, (name, dtype, shape) in zip(arrays, fields, strict=True):
            if array.dtype != dtype or array.shape != (chunk.points, *shape):
                raise CorruptError(f"its streams do not give {name!r}")
    cloud = from_arrays([_as_read(positions, header), *arrays[1:]], (field.name for field in fields[1:]))
    if box is None:
        return Decoded(cloud, None)
    inside = box.indices_inside(cloud.positions)
    return Decoded(rows(cloud, inside), inside)


def interleave(pieces: Mapping[int, Decoded], labels: np.ndarray) -> Decoded:
    """Put some of a group's chunks, by label from 0, back in the order that was kept."""
    source = np.full(len(labels), -1, np.int32)
    start = 0
    for label, (cloud, inside) in pieces.items():
        places = np.flatnonzero(labels == label)
        source[places if inside is None else places[inside]] = np.arange(start, start + len(cloud), dtype=np.int32)
        start += len(cloud)
    joined = concatenate([piece.cloud for piece in pieces.values()])
    if start == len(labels):
        return Decoded(rows(joined, source), None)
    inside = np.flatnonzero(source >= 0)
    return Decoded(rows(joined, source[inside]), inside)


def group_points(fields: tuple[Field, ...], metadata: Mapping[str, Any]) -> int:
    """How many points a streaming writer gathers before it cuts them."""
    most = chunking.chunk_points(fields)
    return limits.MAX_GROUP_CHUNKS * (most - most % row_points(metadata, most))
