"""PlayCanvas's compressed PLY: four packed words a splat, within the ranges of each run of 256 splats."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.ply import elements
from pcac_plugin.formats.ply.header import BYTE_ORDERS, DEFAULT_ENCODING, PlyElement, PlyHeader, PlyProperty
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.formats.splats.common import gathered, logits_of, lose_by_rounding
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError
from pcac_plugin.model.splats import DC_TO_COLOR, RUN_SPLATS, SOURCE_FACTS, Splats, comes_in_runs
from pcac_plugin.numerics.morton import curve_order
from pcac_plugin.numerics.packed_floats import RUN_TOPS, between_ends, codes_in_runs, unit_quaternions, without_part

Columns = dict[str, np.ndarray]

_ENDS = {"positions": ("x", "y", "z"), "scale": ("scale_x", "scale_y", "scale_z"), "f_dc": ("r", "g", "b")}
# The bits of each number in a word, from the highest.
_WORDS = {
    "packed_position": (11, 10, 11),
    "packed_rotation": (2, 10, 10, 10),
    "packed_scale": (11, 10, 11),
    "packed_color": (8, 8, 8, 8),
}
_ROT_TOP, _LARGEST_LOG_SCALE = 1023, 20
_HARMONIC_REACH = 4
_HARMONICS = (np.r_[0, np.arange(1.5, 255), 256] / 128 - 1).astype(np.float32) * _HARMONIC_REACH


def read(source: SourceFile, header: PlyHeader) -> Iterator[Cloud]:
    """`source` stands just past the header."""
    if header.encoding == "ascii" or any(element.has_lists for element in header.elements):
        raise UnsupportedError("compressed splats must be binary, with no lists")
    tables = {element.name: _columns(source, element, header) for element in header.elements}
    source.check_ended("rows")
    return _batches(tables, list(source.batch_sizes(len(tables["vertex"]["packed_position"]))))


def _batches(tables: dict[str, Columns], sizes: list[int]) -> Iterator[Cloud]:
    count, start = sum(sizes), 0
    words = _picked(tables, "vertex", list(_WORDS), count, np.uint32)
    harmonics = _picked(tables, "sh", [f"f_rest_{at}" for at in range(len(tables.get("sh", ())))], count, np.uint8)
    if harmonics.shape[1] not in (0, 9, 24, 45):
        raise CorruptError(f"the splats have {harmonics.shape[1]} harmonics, not 9, 24 or 45")
    ends = _read_ends(tables, -(-count // RUN_SPLATS))
    for size in sizes:
        yield _unpacked(words[start : start + size], harmonics[start : start + size], ends, start)
        start += size


def write(file: BinaryIO, job: WriteJob) -> None:
    """Splats that came from such a file go back as they were. Others are sorted in space, for narrow ranges."""
    goes_back = comes_in_runs(job.first.metadata)
    if not goes_back:
        lose_by_rounding(job)
    splats = gathered(job)
    tables = _packed(splats, np.arange(job.count)) if goes_back or not job.count else {}
    if not tables or not _are_same(splats, Splats.of(next(_batches(tables, [job.count])))):
        lose_by_rounding(job)
        job.settle()
        tables = _packed(splats, curve_order(splats.positions))
    _write_tables(file, tables)


def _are_same(given: Splats, found: Splats) -> bool:
    return all(np.array_equal(ours, theirs) for ours, theirs in zip(given, found, strict=True))


def _packed(splats: Splats, order: np.ndarray) -> dict[str, Columns]:
    positions, scales, quaternions, logits, harmonics = splats
    scales = scales.clip(-_LARGEST_LOG_SCALE, _LARGEST_LOG_SCALE)
    runs: Columns = {}
    codes = {}
    for name, values in ("positions", positions), ("scale", scales), ("f_dc", harmonics[:, 0]):
        ends, codes[name] = codes_in_runs(values[order].astype(np.float32), np.array(RUN_TOPS[name]))
        ends = (0.5 + DC_TO_COLOR * ends.astype(np.float64)).astype(np.float32) if name == "f_dc" else ends
        runs |= dict(zip(_end_names(name), ends.reshape(-1, 6).T, strict=True))
    alphas = np.rint(127.5 + 127.5 * np.tanh(logits[order] / 2))
    numbers = codes["positions"], _rotation_codes(quaternions[order]), codes["scale"], np.c_[codes["f_dc"], alphas]
    words = {name: _joined(each, bits) for (name, bits), each in zip(_WORDS.items(), numbers, strict=True)}
    levels = ((harmonics[:, 1:] / _HARMONIC_REACH + 1) * 128).clip(0, 255).astype(np.uint8)[order]
    by_channel = {f"f_rest_{at}": column for at, column in enumerate(np.concatenate(levels.T))}
    return {"chunk": runs, "vertex": words} | ({"sh": by_channel} if by_channel else {})


def _columns(source: SourceFile, element: PlyElement, header: PlyHeader) -> Columns:
    columns = elements.read_binary(source, element, BYTE_ORDERS[header.encoding])
    return {one.name: np.asarray(column) for one, column in zip(element.properties, columns, strict=True)}


def _picked(tables: dict[str, Columns], element: str, names: list[str], rows: int, dtype: type) -> np.ndarray:
    found: np.ndarray = np.empty((rows, len(names)), dtype)
    for at, name in enumerate(names):
        column = tables.get(element, {}).get(name)
        if column is None or column.dtype != dtype or len(column) != rows:
            raise CorruptError(f"compressed splats need {rows:,} rows of {element} {name}, as {np.dtype(dtype)}")
        found[:, at] = column
    return found


def _end_names(name: str) -> list[str]:
    return [f"{end}_{part}" for end in ("min", "max") for part in _ENDS[name]]


def _read_ends(tables: dict[str, Columns], runs: int) -> Columns:
    """For each attribute, its least and greatest values in each run. Early files have none for the colours."""
    white = {name: np.full(runs, name.startswith("max"), np.float32) for name in _end_names("f_dc")}
    tables = {"chunk": white | tables.get("chunk", {})}
    ends = {name: _picked(tables, "chunk", _end_names(name), runs, np.float32).reshape(runs, 2, 3) for name in _ENDS}
    with np.errstate(all="ignore"):
        return ends | {"f_dc": ((ends["f_dc"].astype(np.float64) - 0.5) / DC_TO_COLOR).astype(np.float32)}


def _unpacked(words: np.ndarray, harmonics: np.ndarray, ends: Columns, start: int) -> Cloud:
    places, turns, scales, colors = (_split(word, bits) for word, bits in zip(words.T, _WORDS.values(), strict=True))
    codes = {"positions": places, "scale": scales, "f_dc": colors[:, :3]}
    with np.errstate(all="ignore"):
        found = {name: between_ends(ends[name], codes[name], np.array(RUN_TOPS[name]), start) for name in codes}
    attributes = {"f_dc": found["f_dc"]}
    if per_channel := harmonics.shape[1] // 3:
        attributes["f_rest"] = _HARMONICS[harmonics.reshape(-1, 3, per_channel).transpose(0, 2, 1).copy()]
    attributes |= {"opacity": logits_of(colors[:, 3]), "scale": found["scale"], "rot": _quaternions(turns)}
    return Cloud(found["positions"], attributes, {"splat_scale": "log", SOURCE_FACTS: {"runs": RUN_SPLATS}})


def _split(words: np.ndarray, bits: tuple[int, ...]) -> np.ndarray:
    return words[:, None] >> 32 - np.cumsum(bits) & 2 ** np.array(bits) - 1


def _joined(numbers: np.ndarray, bits: tuple[int, ...]) -> np.ndarray:
    return (numbers.astype(np.int64) << 32 - np.cumsum(bits)).sum(axis=1).astype(np.uint32)


def _quaternions(codes: np.ndarray) -> np.ndarray:
    """The first code says which part is the largest. It is positive, and makes the length 1."""
    others = ((codes[:, 1:] / _ROT_TOP - 0.5) * np.sqrt(2)).astype(np.float32)
    return unit_quaternions(codes[:, 0], others)


def _rotation_codes(quaternions: np.ndarray) -> np.ndarray:
    """Of two parts that are about equally large, the one that gives less error is left out."""
    tries, errors = [], []
    for places in np.argsort(-np.abs(quaternions), axis=1).T[:3]:
        missing, others = without_part(quaternions, places)
        signs = np.where(missing < 4, 1, -1)[:, None]
        levels = np.rint((signs * others / np.sqrt(2) + 0.5) * _ROT_TOP).clip(0, _ROT_TOP)
        tries.append(np.c_[places, levels].astype(np.int16))
        errors.append(np.abs(_quaternions(tries[-1]) - signs * quaternions).sum(axis=1))
    return np.choose(np.argmin(errors, axis=0)[:, None], tries)


def _write_tables(file: BinaryIO, tables: dict[str, Columns]) -> None:
    header = PlyHeader(DEFAULT_ENCODING)
    for name, columns in tables.items():
        properties = [PlyProperty(column, values.dtype) for column, values in columns.items()]
        header.elements.append(PlyElement(name, len(next(iter(columns.values()))), properties))
    file.write(header.compose())
    for element, columns in zip(header.elements, tables.values(), strict=True):
        elements.write(file, element.properties, list(columns.values()), BYTE_ORDERS[DEFAULT_ENCODING])
