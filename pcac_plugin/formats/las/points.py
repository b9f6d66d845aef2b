"""Where each field lies in a LAS point record: the standard ones, bit fields included, and the extra bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from laspy import PointFormat, extradims
from laspy.errors import LaspyException
from laspy.point.dims import COMPOSED_FIELDS
from laspy.vlrs.known import ExtraBytesStruct

from pcac_plugin.formats import fields
from pcac_plugin.formats.job import exactly
from pcac_plugin.formats.las import header
from pcac_plugin.model.errors import CorruptError

STYLE = fields.Style(r"[\x00-\x1f\ud800-\udfff]")
FORMATS = range(11)
FIRST_EXTENDED_FORMAT = 6
DESCRIPTOR_BYTES = 192
_BLOCK_POINTS = 1 << 14


class Slot(NamedTuple):
    """One field of a record."""

    name: str
    at: int
    dtype: np.dtype  # with a shape, for an array of extra bytes
    mask: int = 0  # of a bit field
    scaling: tuple[Any, Any] | None = None  # scale and offset
    descriptor: bytes = b""  # of extra bytes, unless they are undocumented

    @property
    def end(self) -> int:
        return self.at + self.dtype.itemsize

    def get(self, records: np.ndarray) -> np.ndarray:
        """The values, from records of shape (N, bytes)."""
        stored = self._view(records)
        if self.mask:
            return (stored & self.mask) >> self._shift()
        return stored if self.scaling is None else stored * self.scaling[0] + self.scaling[1]

    def put(self, records: np.ndarray, stored: np.ndarray) -> None:
        if self.mask:
            self._view(records)[...] |= stored << self._shift()
        else:
            self._view(records)[...] = stored

    def stored(self, values: np.ndarray) -> np.ndarray | None:
        """The numbers to put for `values`, or None if the slot cannot hold them exactly."""
        if values.shape[1:] != self.dtype.shape:
            return None
        with np.errstate(all="ignore"):
            whole = values if self.scaling is None else np.rint((values - self.scaling[1]) / self.scaling[0])
        stored = exactly(whole, self.dtype.base)
        if stored is None or (self.mask and stored.max(initial=0) > self.mask >> self._shift()):
            return None
        is_exact = self.scaling is None or np.array_equal(stored * self.scaling[0] + self.scaling[1], values)
        return stored if is_exact else None

    def _view(self, records: np.ndarray) -> np.ndarray:
        stored = records[:, self.at : self.end].view(self.dtype.base)
        return stored if self.dtype.shape else stored[:, 0]

    def _shift(self) -> int:
        return (self.mask & -self.mask).bit_length() - 1


def blocks(count: int) -> Iterator[slice]:
    """Runs of points whose records stay in the cache while each field is handled."""
    return (slice(start, start + _BLOCK_POINTS) for start in range(0, count, _BLOCK_POINTS))


def standard_slots(point_format: int) -> list[Slot]:
    """X, Y and Z come first, then the rest under laspy's names."""
    slots = []
    for name, (dtype, at) in PointFormat(point_format).dtype().fields.items():
        bits = COMPOSED_FIELDS[point_format].get(name, [(name, 0)])
        slots += [Slot(field_name, at, dtype, mask) for field_name, mask in bits]
    return slots


def extra_slots(facts: dict[str, Any]) -> list[Slot]:
    """The extra bytes of the file that the facts are of. Any that no record describes are one last field."""
    standard = standard_slots(facts["point_format"])
    taken = {slot.name for slot in standard} | {*"xyz"}
    records = [*facts.get("vlrs", ()), *facts.get("evlrs", ())]
    data = b"".join(record["data"] for record in records if header.kind_of(record) == header.EXTRA_BYTES)
    slots, at = [], standard[-1].end
    for start in range(0, len(data) - DESCRIPTOR_BYTES + 1, DESCRIPTOR_BYTES):
        slot = described(data[start : start + DESCRIPTOR_BYTES], at)
        if not at < slot.end <= facts["point_bytes"]:
            break
        slots.append(slot)
        at = slot.end
    if (spare := facts["point_bytes"] - at) > 0:
        slots.append(Slot("extra_bytes", at, np.dtype(("u1", (spare,) if spare > 1 else ()))))
    return [slot._replace(name=free_name(slot.name, taken)) for slot in slots]


def free_name(name: str, taken: set[str]) -> str:
    """A name that is not yet taken, and now is."""
    while name in taken:
        name = f"extra_{name}"
    taken.add(name)
    return name


def described(descriptor: bytes, at: int) -> Slot:
    extra = ExtraBytesStruct.from_buffer_copy(descriptor)
    try:
        dtype = extra.dtype()
    except (LaspyException, TypeError, ValueError):
        raise CorruptError(f"the extra bytes {extra.name!r} have the unknown type {extra.data_type}") from None
    scaling = None
    # Scaling is applied where float64 can undo it exactly; wider and floating-point numbers stay as they are stored.
    if extra.data_type and (extra.scale or extra.offset) and dtype.base.kind in "iu" and dtype.base.itemsize <= 4:
        scale, offset = np.array(extra.scale or 1.0), np.array(extra.offset or 0.0)
        if np.isfinite(scale).all() and (np.abs(offset) < np.abs(scale) * 2.0**48).all():
            scaling = scale, offset
    name = re.sub(STYLE.unsafe, "_", extra.name.decode(errors="replace")) or "unnamed"
    return Slot(name, at, dtype, 0, scaling, descriptor)


def new_descriptor(name: str, dtype: np.dtype) -> bytes:
    if dtype.shape:  # undocumented bytes
        return bytes(ExtraBytesStruct(name.encode(), (0, dtype.itemsize)))
    extra = ExtraBytesStruct.from_buffer_copy(bytes(DESCRIPTOR_BYTES))
    extra.name, extra.data_type = name.encode(), extradims.get_id_for_extra_dim_type(dtype)
    return bytes(extra)
