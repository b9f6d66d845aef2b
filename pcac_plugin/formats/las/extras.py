"""Extra bytes: the fields that follow the standard ones in a record, each with a descriptor in the header.

A field with a scale or an offset has its real values in the cloud. Release 1.0.0 applied only the reversible ones
(`Slot.is_reversible`), and its .pcac files hold the stored numbers of the others. To tell the two apart, a record
of descriptors whose irreversible scaling has been applied has it switched off in its "data", which thereby describes
the cloud's values to any release, and keeps the file's own bytes as "scaled_data".
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from laspy import extradims
from laspy.errors import LaspyException
from laspy.vlrs.known import ExtraBytesStruct

from pcac_plugin.formats.las import header, points
from pcac_plugin.formats.las.header import Record
from pcac_plugin.formats.las.points import Slot
from pcac_plugin.model.errors import CorruptError

DESCRIPTOR_BYTES = 192
MAX_NAME_BYTES = 32
_OPTIONS_AT, _NO_DATA_AT, _MINIMUM_AT, _MAXIMUM_AT = 3, 40, 64, 88
_LIMIT_BITS = {_MINIMUM_AT: ExtraBytesStruct.MIN_BIT_MASK, _MAXIMUM_AT: ExtraBytesStruct.MAX_BIT_MASK}
_SCALING_BITS = ExtraBytesStruct.SCALE_BIT_MASK | ExtraBytesStruct.OFFSET_BIT_MASK


def slots_of(facts: dict[str, Any]) -> list[Slot]:
    """The extra bytes of the file that the facts are of. Any that no record describes are one last field."""
    if "point_format" not in facts:
        return []
    standard = points.standard_slots(facts["point_format"])
    slots, at = [], standard[-1].end
    for record, descriptor in ((one, part) for one in _records(facts) for part in _split(data_of(one))):
        slot = _described(descriptor, at)
        if not at < slot.end <= facts["point_bytes"]:
            break
        slots.append(slot if slot.is_reversible or "scaled_data" in record else slot._replace(scaling=None))
        at = slot.end
    if (spare := facts["point_bytes"] - at) > 0:
        slots.append(Slot("extra_bytes", at, np.dtype(("u1", (spare,) if spare > 1 else ()))))
    taken = standard_names(standard)
    return [slot._replace(name=free_name(slot.name, taken)) for slot in slots]


def apply_all_scaling(facts: dict[str, Any]) -> None:
    """Mark a file's facts so that its irreversible scalings are applied too."""
    for record in _records(facts):
        plain = bytearray(record["data"])
        for index, descriptor in enumerate(_split(record["data"])):
            if not _described(descriptor, 0).is_reversible:
                plain[index * DESCRIPTOR_BYTES + _OPTIONS_AT] &= ~_SCALING_BITS
        if plain != record["data"]:
            record |= {"data": bytes(plain), "scaled_data": record["data"]}


def data_of(record: Record) -> bytes:
    """Any record's bytes as they were in its file."""
    return record["scaled_data" if "scaled_data" in record else "data"]


def standard_names(standard: list[Slot]) -> set[str]:
    return {slot.name for slot in standard} | {*"xyz"}


def free_name(name: str, taken: set[str]) -> str:
    """A name that is not yet taken, and now is."""
    while name in taken:
        name = f"extra_{name}"
    taken.add(name)
    return name


def new_descriptor(name: str, dtype: np.dtype) -> bytes:
    if dtype.shape:  # undocumented bytes
        return bytes(ExtraBytesStruct(name.encode(), (0, dtype.itemsize)))
    extra = ExtraBytesStruct.from_buffer_copy(bytes(DESCRIPTOR_BYTES))
    extra.name, extra.data_type = name.encode(), extradims.get_id_for_extra_dim_type(dtype)
    return bytes(extra)


def renamed(slot: Slot, name: str) -> Slot:
    if name == slot.name or not slot.descriptor:
        return slot._replace(name=name)
    extra = ExtraBytesStruct.from_buffer_copy(slot.descriptor)
    extra.name = name.encode()[:MAX_NAME_BYTES]
    return slot._replace(name=name, descriptor=bytes(extra))


def stated_limits(slot: Slot) -> list[np.ndarray | None]:
    """The least and the greatest stored number that a descriptor states, each None if it does not."""
    return [_stated(slot, at, bit) for at, bit in _LIMIT_BITS.items()]


def no_data(slot: Slot) -> np.ndarray | None:
    """The stored number that stands for a missing value, if there is one."""
    return _stated(slot, _NO_DATA_AT, ExtraBytesStruct.NO_DATA_BIT_MASK)


def with_limits(slot: Slot, limits: np.ndarray) -> bytes:
    """The slot's descriptor with other values for the limits that it states."""
    descriptor = bytearray(slot.descriptor)
    for (at, bit), limit in zip(_LIMIT_BITS.items(), limits, strict=True):
        if descriptor[_OPTIONS_AT] & bit:
            data = limit.astype(_wide_type(slot)).tobytes()
            descriptor[at : at + len(data)] = data
    return bytes(descriptor)


def replace_descriptors(record: Record, replacements: Mapping[bytes, bytes]) -> Record:
    if header.kind_of(record) != header.EXTRA_BYTES:
        return record
    data = b"".join(replacements.get(descriptor, descriptor) for descriptor in _split(record["data"]))
    return record | {"data": data + record["data"][len(data) :]}


def _records(facts: dict[str, Any]) -> list[Record]:
    records = [*facts.get("vlrs", ()), *facts.get("evlrs", ())]
    return [record for record in records if header.kind_of(record) == header.EXTRA_BYTES]


def _split(data: bytes) -> Iterator[bytes]:
    return (data[at : at + DESCRIPTOR_BYTES] for at in range(0, len(data) - DESCRIPTOR_BYTES + 1, DESCRIPTOR_BYTES))


def _described(descriptor: bytes, at: int) -> Slot:
    extra = ExtraBytesStruct.from_buffer_copy(descriptor)
    try:
        dtype = extra.dtype()
    except (LaspyException, TypeError, ValueError):
        raise CorruptError(f"the extra bytes {extra.name!r} have the unknown type {extra.data_type}") from None
    name = re.sub(points.STYLE.unsafe, "_", extra.name.decode(errors="replace")) or "unnamed"
    plain = Slot(name, at, dtype, descriptor=descriptor)
    if not (extra.data_type and extra.options & _SCALING_BITS):
        return plain
    scale, offset = np.array(extra.scale or 1.0), np.array(extra.offset or 0.0)
    if not (np.isfinite(scale).all() and np.isfinite(offset).all() and scale.all()):
        return plain
    scaled = plain._replace(scaling=(scale, offset))
    changes_nothing = (scale == 1).all() and not offset.any()
    return plain if changes_nothing and not scaled.is_reversible else scaled


def _stated(slot: Slot, at: int, bit: int) -> np.ndarray | None:
    is_typed = slot.descriptor and ExtraBytesStruct.from_buffer_copy(slot.descriptor).data_type
    if not (is_typed and slot.descriptor[_OPTIONS_AT] & bit):
        return None
    return np.ndarray(slot.dtype.shape, _wide_type(slot), slot.descriptor, at)


def _wide_type(slot: Slot) -> np.dtype:
    """A descriptor holds its numbers in 64 bits."""
    return np.dtype(f"<{slot.dtype.base.kind}8")
