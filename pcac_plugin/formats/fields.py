"""A file's flat fields to a Cloud, and back under the same names, order and types."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from pcac_plugin.formats import names
from pcac_plugin.formats.job import WriteJob, exactly
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, UnsupportedError

ByteOrder = Literal["<", ">", "="]

SKIP = "_"  # in `columns=`, the name of a column to leave out

_BLOCK_BYTES = 1 << 18  # of records: they stay in the cache while each field is copied


class NameStyle(NamedTuple):
    """How a format spells fields. `unsafe` matches characters that no name may hold, and `reserved` whole names."""

    unsafe: str = r"[\s\x00-\x1f\ud800-\udc7f\udd00-\udfff]"  # the other surrogates stand for bytes of a header
    normals: tuple[str, ...] = ("nx", "ny", "nz")
    reserved: str = "(?!)"


class FileField(NamedTuple):
    """One field of the file to write, and where in the cloud its values are."""

    name: str
    attribute: str | None
    place: names.Index
    dtype: np.dtype

    def values(self, cloud: Cloud) -> np.ndarray:
        return _part(array_of(cloud, self.attribute), self.place)

    def cast(self, cloud: Cloud, job: WriteJob) -> np.ndarray:
        return job.cast(self.values(cloud), self.dtype, self.attribute or "positions")


def array_of(cloud: Cloud, attribute: str | None) -> np.ndarray:
    return cloud.positions if attribute is None else cloud.attributes[attribute]


def check_distinct(field_names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(field_names).items() if count > 1]:
        raise CorruptError(f"the name {repeated[0]!r} is used twice")


def assemble(columns: Mapping[str, np.ndarray], style: NameStyle) -> tuple[Cloud, dict[str, Any]]:
    """The cloud, and only those facts about names and types that `lay_out` would not arrive at by itself."""
    arrays, dtypes, copies = {}, {}, []
    for attribute, shape, places in names.group(list(columns)):
        parts = [columns[name] for name in places]
        if shape and any(part.ndim > 1 for part in parts):
            raise UnsupportedError(f"the fields {', '.join(places)} must each hold one number a point")
        dtype = np.result_type(*parts).newbyteorder("=")
        if not shape and parts[0].flags.owndata and parts[0].flags.c_contiguous and parts[0].dtype == dtype:
            arrays[attribute] = parts[0]
            continue
        array = arrays[attribute] = np.empty((len(parts[0]), *(shape or parts[0].shape[1:])), dtype)
        for (name, place), part in zip(places.items(), parts, strict=True):
            copies.append((_part(array, place), part))
            if part.dtype.name != ("uint8" if attribute == "colors" else dtype.name) or part.itemsize != dtype.itemsize:
                dtypes[name] = part.dtype.str[1:]
                if exactly(part, dtype) is None:
                    raise UnsupportedError(f"no one type holds all of {', '.join(places)}")
    if None not in arrays:
        raise UnsupportedError(f"there are no x, y and z among the fields {str(list(columns))[:200]}")
    _copy(copies)
    cloud = Cloud(arrays.pop(None), {str(name): array for name, array in arrays.items()})
    if {"f_dc", "scale"} <= cloud.attributes.keys():
        cloud.metadata["splat_scale"] = "log"
    facts: dict[str, Any] = {"dtypes": dtypes} if dtypes else {}
    unsplit = [name for name, column in columns.items() if column.ndim > 1]
    if list(columns) != [field.name for field in lay_out(cloud, {}, style, unsplit)]:
        facts["fields"] = list(columns)
    return cloud, facts


def from_table(table: np.ndarray, field_names: Sequence[str]) -> Cloud:
    """A cloud from the columns of an (N, k) array, less those named SKIP."""
    columns = [(name, column) for name, column in zip(field_names, table.T, strict=True) if name != SKIP]
    check_distinct(name for name, _ in columns)
    return assemble(dict(columns), NameStyle())[0]


def lay_out(cloud: Cloud, facts: Mapping[str, Any], style: NameStyle, unsplit: Collection[str] = ()) -> list[FileField]:
    """The fields for a cloud: those of its source that still apply, then the rest.

    Attributes in `unsplit` become one field of several numbers; the others become one field a number.
    """
    unplaced = dict.fromkeys([None, *cloud.attributes])
    fields: dict[str, FileField] = {}
    former = [name for name in facts.get("fields", ()) if "%" in name or names.escape(name, style.unsafe) == name]
    for attribute, shape, places in names.group(former):
        if attribute in unplaced and shape == (() if attribute in unsplit else array_of(cloud, attribute).shape[1:]):
            del unplaced[attribute]
            fields |= {name: _field(cloud, name, attribute, place, facts) for name, place in places.items()}
    fields = {name: fields[name] for name in former if name in fields}
    chosen = {attribute: _places(cloud, attribute, style, unsplit) for attribute in unplaced}
    owners = {name: owner for owner in ("normals", "colors", None) for name in chosen.get(owner, ())}
    for attribute, places in chosen.items():
        for name, place in places.items():
            while name in fields or owners.get(name, attribute) != attribute or re.match(style.reserved, name):
                name = names.escape(name, "^.")
            fields[name] = _field(cloud, name, attribute, place, facts)
    return list(fields.values())


def keeps_color_type(facts: Mapping[str, Any]) -> bool:
    """Whether the source, a file of the same format, had colour fields wider than 8 bits."""
    return any(found.attribute == "colors" for found in names.group(list(facts.get("dtypes", ()))))


def has_usual_names(cloud: Cloud, attribute: str) -> bool:
    """Whether an attribute of several numbers has names that other programs know, as colours and splats have."""
    shape = cloud.attributes[attribute].shape[1:]
    is_splat = "f_dc" in cloud.attributes and names.splat_places(attribute, shape) is not None
    return is_splat or (attribute in ("colors", "normals") and shape == (3,))


def standard_type(dtype: np.dtype) -> np.dtype:
    """The nearest type that files have: no bool, and floats of 32 or 64 bits."""
    return np.dtype({"b": "u1", "f": "f4" if dtype.itemsize <= 4 else "f8"}.get(dtype.kind, dtype.str[1:]))


def record_type(dtypes: Iterable[Any]) -> np.dtype:
    """Packed records. Their fields are numbered, as NumPy does not take every name."""
    return np.dtype([(f"f{at}", dtype) for at, dtype in enumerate(dtypes)])


def split(records: np.ndarray) -> list[np.ndarray]:
    return [records[name] for name in records.dtype.names or ()]


def interleave(columns: Sequence[np.ndarray], byte_order: ByteOrder = "<") -> memoryview:
    """The bytes of packed records."""
    dtype = record_type((column.dtype.newbyteorder(byte_order), column.shape[1:]) for column in columns)
    records = np.empty(len(columns[0]), dtype)
    _copy(list(zip(split(records), columns, strict=True)))
    return records.view(np.uint8).data


def _copy(pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
    point_bytes = sum(target[:1].nbytes for target, _ in pairs)
    step = max(_BLOCK_BYTES // max(point_bytes, 1), 1024)
    with np.errstate(invalid="ignore"):  # a signalling NaN that is widened
        for start in range(0, len(pairs[0][0]), step):
            for target, source in pairs:
                target[start : start + step] = source[start : start + step]


def _part(array: np.ndarray, place: names.Index) -> np.ndarray:
    index: tuple = (slice(None), *place)
    return array[index]


def _field(cloud: Cloud, name: str, attribute: str | None, place: names.Index, facts: Mapping[str, Any]) -> FileField:
    field = FileField(name, attribute, place, array_of(cloud, attribute).dtype.newbyteorder("="))
    former = facts.get("dtypes", {}).get(name)
    if former and exactly(field.values(cloud), np.dtype(former)) is not None:
        return field._replace(dtype=np.dtype(former))
    return field


def _places(cloud: Cloud, attribute: str | None, style: NameStyle, unsplit: Collection[str]) -> dict[str, names.Index]:
    shape = array_of(cloud, attribute).shape[1:]
    triples = {None: ("x", "y", "z"), "colors": ("red", "green", "blue"), "normals": style.normals}
    if attribute is None or (attribute in triples and shape == (3,)):
        return {name: (axis,) for axis, name in enumerate(triples[attribute])}
    if "f_dc" in cloud.attributes and (places := names.splat_places(attribute, shape)) is not None:
        return places
    stem = names.escape(attribute, f"{style.unsafe}|_(?=_[0-9]+$)")  # lest it pass for a part of an array
    if attribute in unsplit:
        return {stem: ()}
    if math.prod(shape) == 1:
        return {stem: (0,) * len(shape)}
    return {"__".join([stem, *map(str, place)]): place for place in np.ndindex(shape)}
