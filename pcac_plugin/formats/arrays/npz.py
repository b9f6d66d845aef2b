"""A dictionary of arrays: one for the positions, one for each attribute, and others that are metadata."""

from __future__ import annotations

import math
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as array_format

from pcac_plugin.formats import colors, fields, names, notes, stand_ins
from pcac_plugin.formats.arrays import npy
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.model.arrays import as_cloud
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

_MAX_DEFLATE_RATIO = 1032
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_MAX_COMMENT_BYTES = 0xFFFF
_POSITION_NAMES = ("positions", "points", "xyz", "x", "X")


def read(source: SourceFile) -> Cloud:
    """Arrays with a row for each point are attributes, and the others metadata."""
    size_bytes = source.remaining_bytes()
    with zipfile.ZipFile(source.file) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > _MAX_DEFLATE_RATIO * size_bytes:
            raise CorruptError("the archive states more bytes than it can hold")
        if any(entry.header_offset < 0 or entry.compress_type not in _METHODS for entry in entries):
            raise CorruptError("the archive's directory is not one that NumPy writes")
        arrays = {entry.filename.removesuffix(".npy"): _read_entry(archive, entry) for entry in entries}
    if len(arrays) == 1 and (only := next(iter(arrays.values()))).shape[1:] != (3,):
        rows, row_shape = npy.split_shape(only.shape, only.dtype)
        table = only.reshape(math.prod(rows), *row_shape)
        return npy.to_cloud(table, npy.column_names_of(table, source) if row_shape else None)
    name = _positions_name(arrays)
    per_point = {key: one for key, one in arrays.items() if one.shape[:1] == arrays[name].shape[:1]}
    per_point = {key: values for key, values in per_point.items() if values.dtype.kind in npy.NUMERIC}
    if arrays[name].ndim == 2 and arrays[name].shape[1] > 3:
        cloud = fields.from_table(arrays[name], npy.column_names_of(arrays[name], source))
        fields.check_distinct([*cloud.attributes, *per_point])
        cloud.attributes |= {key: values for key, values in per_point.items() if key != name}
    else:
        cloud = as_cloud({"positions": arrays[name]} if len(arrays) == 1 else per_point)
    others = {
        key: one.tolist() if one.dtype.kind in "SU" else one for key, one in arrays.items() if key not in per_point
    }
    if odd := [key for key, one in others.items() if isinstance(one, np.ndarray) and one.dtype.kind not in npy.NUMERIC]:
        raise UnsupportedError(f"the array {odd[0]!r} is neither numbers nor text")
    cloud.metadata |= others
    notes.apply(notes.from_json(entries[0].comment if entries[0].comment.startswith(b"{") else b""), cloud)
    stored = stand_ins.stored_types(cloud, _readable_types, stand_ins.restore(cloud))
    cloud.metadata["arrays"] = {"entries": list(arrays), stand_ins.AS_STORED: stored}
    return cloud


def write(file: BinaryIO, job: WriteJob) -> None:
    """One array an attribute, as Open3D has them. It allows no other, so the notes are the first one's comment."""
    facts = job.facts("arrays")
    substitution = stand_ins.Substitution(job, facts, _readable_types)
    first = substitution.apply(job.first)
    former = facts.get("entries", ())
    others = {key: np.asarray(job.first.metadata[key]) for key in former if key in job.first.metadata}
    others = {key: values for key, values in others.items() if not values.dtype.hasobject}
    comment = notes.to_json(job, list(others), first, _MAX_COMMENT_BYTES).encode()
    sources = _entry_sources(first, former)
    for name in sources.keys() & others.keys():
        job.lose(name, f"two arrays named {name!r}")
    for name in [name for name in first.attributes if name == "positions" or "\0" in name]:
        job.lose(name, f"an attribute named {name!r}")
    job.settle()
    with zipfile.ZipFile(file, "w") as archive:
        for name, (attribute, index) in sources.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.comment, comment = comment, b""
            example = fields.array_of(first, attribute)[index]
            entry.file_size = job.count * example[:1].nbytes  # tells whether it needs 64-bit sizes
            with archive.open(entry, "w") as member:
                npy.write_header(member, example.dtype, (job.count, *example.shape[1:]))
                for batch in map(substitution.apply, job.preview()):
                    member.write(fields.array_of(batch, attribute)[index].tobytes())
        for name in [name for name in others if name not in sources]:
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                array_format.write_array(member, others[name], allow_pickle=False)
    for _ in job.batches():  # which checks their count
        pass


def _read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(entry) as file:
        shape, _, dtype = npy.read_header(file)
        if math.prod(shape) * dtype.itemsize != entry.file_size - file.tell():
            raise CorruptError(f"{entry.filename} does not have the size of an array of shape {shape}")
        file.seek(0)
        return array_format.read_array(file, allow_pickle=False, max_header_size=npy.MAX_ARRAY_HEADER_BYTES)


def _positions_name(arrays: dict[str, np.ndarray]) -> str:
    """The array that has the positions, or at least x."""
    known = list(arrays) if len(arrays) == 1 else [name for name in _POSITION_NAMES if name in arrays]
    if not known:
        raise UnsupportedError(f"no array is named 'positions', 'points', 'xyz' or 'x' among {str(list(arrays))[:200]}")
    return known[0]


def _readable_types(cloud: Cloud, attribute: str | None) -> tuple[str, ...]:
    """Open3D takes the range of the colours in an .npz from their type."""
    if attribute != "colors" or not colors.has_rgb(cloud):
        return ()
    implied = {"u1": 255, "u2": 65535, "f4": 1, "f8": 1}.get(cloud.attributes["colors"].dtype.str[1:])
    return () if implied == cloud.full_color() else ("u1",)


def _entry_sources(first: Cloud, former: list[str]) -> dict[str, tuple[str | None, Any]]:
    """For each array to write, the attribute and the part of it. A source's names for them come back."""
    name = next((name for name in ("points", "xyz") if name in former and name not in first.attributes), "positions")
    sources: dict[str, tuple[str | None, Any]] = {}
    unplaced = {None: name} | {key: key for key in first.attributes if key != "positions" and "\0" not in key}
    for attribute, shape, places in names.group(former):
        is_split = shape == (3,) and attribute not in former and places.keys().isdisjoint(first.attributes)
        if is_split and attribute in unplaced and fields.array_of(first, attribute).shape[1:] == shape:
            sources |= {key: (attribute, np.s_[:, place[0]]) for key, place in places.items()}
            del unplaced[attribute]
    return sources | {key: (attribute, np.s_[:]) for attribute, key in unplaced.items()}
