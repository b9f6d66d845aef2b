"""Stand-ins: values in the types that Open3D and PCL can read, with the exact ones beside them where the two differ.

The usual field holds the stand-in, a further field such as `exact_positions` holds what it rounds away, and a note in
the header tells our reader how to put the cloud together again.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.formats import colors, fields, names
from pcac_plugin.formats.job import ROUNDING, WriteJob, exactly
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import to_levels
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import COLOR_RANGES

NOTE = "stand_ins"
AS_STORED = "as_stored"  # among a source's facts: the types of its attributes that would otherwise get stand-ins

# The types that a format's other readers accept for an attribute (None for the positions), the best first.
ReadableTypes = Callable[[Cloud, str | None], Sequence[str]]

_TIMES_256 = 255 * 256  # the white of 8-bit colours that were widened by a shift


class StandIn(NamedTuple):
    """One attribute's entry in the note."""

    attribute: str | None
    dtype: str  # of the original
    exact: str | None = None  # the attribute that holds the original, if the stand-in does not
    white: int | None = None  # for colours: the original value that 255 stands for
    color_range: int | None = None


class Substitution:
    """The stand-ins for one cloud, settled from all its batches."""

    def __init__(
        self,
        job: WriteJob,
        facts: Mapping[str, Any],
        readable: ReadableTypes,
        never_rounded: Collection[str | None] = (),
    ) -> None:
        """With drop="rounding", exact values are left out, except those of the attributes in `never_rounded`."""
        self._job = job
        self._plan: list[tuple[StandIn, np.dtype]] = []
        for attribute in _unreadable(job.first, readable):
            if not is_as_stored(job, facts, attribute):
                may_round = ROUNDING in job.drop and attribute not in never_rounded
                self._plan.append(self._stand_in(attribute, readable(job.first, attribute), may_round))

    def apply(self, batch: Cloud) -> Cloud:
        """The batch as the file holds it, with the note for its metadata."""
        arrays = {attribute: fields.array_of(batch, attribute) for attribute in (None, *batch.attributes)}
        color_range = batch.color_range
        for stand_in, dtype in self._plan:
            original = arrays[stand_in.attribute]
            arrays[stand_in.attribute] = _substitute(original, stand_in, dtype)
            color_range = 255 if stand_in.white else color_range
            if stand_in.exact:
                arrays[stand_in.exact] = original
        positions = arrays.pop(None)
        return Cloud(positions, {str(name): array for name, array in arrays.items()}, self._note(), color_range)

    def _note(self) -> dict[str, Any]:
        """What `restore` needs. Colours that 8 bits hold are read as such, unless LAS would then widen them anew."""
        entries = [
            {key: value for key, value in stand_in._asdict().items() if value is not None}
            for stand_in, dtype in self._plan
            if stand_in.exact or stand_in.white == _TIMES_256 or not (stand_in.white or stand_in.dtype == dtype.str[1:])
        ]
        return {NOTE: entries} if entries else {}

    def facts(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """The source's facts, less the types of the fields that now hold stand-ins."""
        dtypes, replaced = facts.get("dtypes", {}), {stand_in.attribute for stand_in, _ in self._plan}
        groups = names.group(list(dict.fromkeys([*facts.get("fields", ()), *dtypes])))
        stale = {name for found in groups if found.attribute in replaced for name in found.places}
        return {**facts, "dtypes": {name: dtype for name, dtype in dtypes.items() if name not in stale}}

    def _stand_in(self, attribute: str | None, types: Sequence[str], may_round: bool) -> tuple[StandIn, np.dtype]:
        job = self._job
        stand_in = StandIn(attribute, fields.standard_type(fields.array_of(job.first, attribute).dtype).str[1:])
        if attribute == "colors" and colors.has_rgb(job.first):
            stand_in = stand_in._replace(white=job.white, color_range=job.full_color)
            holding = "u1" if colors.fits_8_bits(job) else None
        else:
            holding = next((code for code in types if holds(job, attribute, code)), None)
        dtype = np.dtype(holding or types[-1])
        if holding:
            return stand_in, dtype
        if may_round:
            return StandIn(attribute, dtype.str[1:], white=stand_in.white), dtype
        exact = f"exact_{attribute or 'positions'}"
        while exact in job.first.attributes:
            exact += "_"
        return stand_in._replace(exact=exact), dtype


def holds(job: WriteJob, attribute: str | None, dtype: str) -> bool:
    """Whether a type holds every value of an attribute."""
    own = fields.array_of(job.first, attribute).dtype
    if own.itemsize <= 4 and np.can_cast(own, dtype):
        return True
    return all(exactly(fields.array_of(batch, attribute), np.dtype(dtype)) is not None for batch in job.preview())


def stored_types(cloud: Cloud, readable: ReadableTypes, restored: Collection[str | None]) -> dict[str, str]:
    """The fact AS_STORED for a cloud that was just read, so that it can go back to its format as it came."""
    unusual = [attribute for attribute in _unreadable(cloud, readable) if attribute not in restored]
    return {attribute or "": fields.array_of(cloud, attribute).dtype.str[1:] for attribute in unusual}


def is_as_stored(job: WriteJob, facts: Mapping[str, Any], attribute: str | None) -> bool:
    """Whether an attribute came from a file of the target's format and still has the type that it had there."""
    if AS_STORED in facts:
        return facts[AS_STORED].get(attribute or "") == fields.array_of(job.first, attribute).dtype.str[1:]
    return is_from_release_1(job) and (attribute != "colors" or fields.keeps_color_type(facts))


def is_from_release_1(job: WriteJob) -> bool:
    """Whether the source's facts are those of a .pcac file of release 1.0, which did not record AS_STORED."""
    facts = job.first.metadata.get(job.suffix[1:])
    return isinstance(facts, dict) and AS_STORED not in facts and facts.keys() != {"encoding"}  # a user's choice


def restore(cloud: Cloud) -> list[str | None]:
    """Undo the stand-ins that the cloud's note lists, and return the attributes that had one."""
    try:
        stand_ins = [StandIn(**{"attribute": None} | entry) for entry in cloud.metadata.pop(NOTE, ())]
        return [stand_in.attribute for stand_in in stand_ins if _restore(cloud, stand_in)]
    except (TypeError, ValueError, ArithmeticError, SyntaxError) as error:
        raise CorruptError(f"the pcac notes in the header are damaged: {error}") from None


def _restore(cloud: Cloud, stand_in: StandIn) -> bool:
    """Another program may have kept the note but changed the fields. Then its values win."""
    if not {stand_in.attribute, stand_in.exact} <= {None, *cloud.attributes}:
        return False
    shown, dtype = fields.array_of(cloud, stand_in.attribute), np.dtype(stand_in.dtype)
    if dtype.kind not in "iuf" or stand_in.color_range not in (None, *COLOR_RANGES):
        raise ValueError(f"{stand_in} is no stand-in")
    values = shown
    if stand_in.exact:
        values = cloud.attributes[stand_in.exact]
        if values.size != shown.size:
            return False
        values = values.reshape(shown.shape)
        expected = _substitute(values, stand_in, shown.dtype)
        if not (same := (expected == shown) | (np.isnan(expected) & np.isnan(shown))).all():
            values = np.where(same, values, _on_original_scale(shown, stand_in))
    elif stand_in.white:
        values = _on_original_scale(shown, stand_in)
    if (original := exactly(values, dtype)) is None:
        return False
    cloud.attributes.pop(stand_in.exact, None)  # type: ignore[arg-type]
    if stand_in.attribute is None:
        cloud.positions = original
    else:
        cloud.attributes[stand_in.attribute] = original
    if stand_in.color_range:
        cloud.color_range = stand_in.color_range
    return True


def _on_original_scale(shown: np.ndarray, stand_in: StandIn) -> np.ndarray:
    if not stand_in.white:
        return shown
    scaled = shown * np.float64(stand_in.white / 255)
    return scaled.astype(stand_in.dtype) if stand_in.dtype.startswith("f") else np.rint(scaled)


def _substitute(original: np.ndarray, stand_in: StandIn, dtype: np.dtype) -> np.ndarray:
    if stand_in.white:
        return to_levels(original, stand_in.white, 255)[0]
    with np.errstate(all="ignore"):
        return original.astype(dtype)


def _unreadable(cloud: Cloud, readable: ReadableTypes) -> list[str | None]:
    """The attributes that other readers would misread as they are."""
    found = []
    for attribute in (None, *cloud.attributes):
        types, dtype = readable(cloud, attribute), fields.array_of(cloud, attribute).dtype
        has_other_range = attribute == "colors" and cloud.color_range not in (None, 255)
        if types and (dtype.str[1:] not in types or has_other_range):
            found.append(attribute)
    return found
