"""Which point format a cloud takes, and which slot of it each field goes to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.formats import colors, fields, names, scans
from pcac_plugin.formats.fields import FileField
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.las import extras, header, points
from pcac_plugin.formats.las.points import Slot
from pcac_plugin.model.cloud import Cloud

Preview = Callable[[], Iterable[Cloud]]  # the batches to judge by, of which there is at least one

_MAX_EXTRAS = header.MAX_VLR_BYTES // extras.DESCRIPTOR_BYTES
_LEGACY_FORMATS = points.FORMATS[: points.FIRST_EXTENDED_FORMAT]
_EXTENDED_FORMATS = points.FORMATS[points.FIRST_EXTENDED_FORMAT :]
_COPC_FORMATS = (6, 7, 8)
_DEGREES_A_STEP = 0.006  # of scan_angle
_CHANNELS = ("red", "green", "blue")
# CloudCompare's and PDAL's names for the standard fields, as keys, where they are not laspy's.
_ALIASES = {
    "scandirection": "scandirectionflag",
    "flightlineedge": "edgeofflightline",
    "syntheticflag": "synthetic",
    "keypointflag": "keypoint",
    "withheldflag": "withheld",
    "overlapflag": "overlap",
    "scanchannel": "scannerchannel",
    "infrared": "nir",
    "nearinfrared": "nir",
}


class Plan(NamedTuple):
    point_format: int
    standard: list[Slot]
    extra: list[Slot]
    fields: dict[str, FileField]  # by slot name; the positions are apart
    derived: dict[str, Callable[[Cloud], np.ndarray]]  # by slot name: values that no field has as they are
    remainders: dict[str, str]  # by slot name: the attribute that holds them (`Slot.remainders`)

    @property
    def point_bytes(self) -> int:
        return [*self.standard, *self.extra][-1].end

    def stored(self, slot: Slot, field: FileField, batch: Cloud) -> np.ndarray | None:
        return slot.stored(field.values(batch), batch.attributes.get(self.remainders.get(slot.name, "")))


def make(job: WriteJob, preview: Preview, prefers_legacy: bool) -> Plan:
    first, facts = next(iter(preview())), job.facts("las")
    former = {slot.name: slot for slot in extras.slots_of(facts)}
    arrays = [name for name, slot in former.items() if slot.dtype.shape == _shape(first, name) != ()]
    left_out = (None, *facts.get("remainders", {}).values())
    layout = [one for one in fields.lay_out(first, facts, points.STYLE, arrays) if one.attribute not in left_out]
    candidates = _candidates([field for field in layout if field.name not in former], first)
    generations = _generations(job, prefers_legacy or "scananglerank" in candidates)
    plans = [_standard_plan(formats, candidates, job, preview) for formats in generations]
    plan = max(plans, key=lambda one: len(one.fields))
    rest = [field for field in layout if field not in plan.fields.values()]
    _add_extras(plan, _derive(plan, rest, job), former, job, preview)
    return plan


def _shape(cloud: Cloud, name: str) -> tuple[int, ...] | None:
    return cloud.attributes[name].shape[1:] if name in cloud.attributes else None


def _candidates(layout: list[FileField], first: Cloud) -> dict[str, FileField]:
    """The fields by the key of the standard field that each may be. The plainest name wins."""
    candidates = {}
    for field in sorted(layout, key=lambda field: (-len(field.name), field.name.islower())):
        key = names.key(field.name)
        if field.name.lower().startswith("scalar_") and key != "scalarscanangle":  # which CloudCompare has in degrees
            key = key.removeprefix("scalar")
        candidates[_ALIASES.get(key, key)] = field
    rgb = [field for field in layout if field.attribute == "colors"] if colors.has_rgb(first) else []
    return candidates | {_CHANNELS[field.place[0]]: field for field in rgb}


def _generations(job: WriteJob, prefers_legacy: bool) -> list[Iterable[int]]:
    """The families of point formats to try, the preferred one first. A cloud from LAS stays in its own."""
    facts: dict[str, Any] = job.facts("las")
    if job.suffix == ".copc.laz":
        return [_COPC_FORMATS]
    if "point_format" in facts:
        return [_LEGACY_FORMATS if facts["point_format"] in _LEGACY_FORMATS else _EXTENDED_FORMATS]
    return [_LEGACY_FORMATS, _EXTENDED_FORMATS] if prefers_legacy else [_EXTENDED_FORMATS]


def _standard_plan(formats: Iterable[int], candidates: dict[str, FileField], job: WriteJob, preview: Preview) -> Plan:
    """The least of the formats with most of the optional fields that the cloud has, and its standard slots filled."""
    wanted = {name for name in ("gps_time", "wavepacket_index") if names.key(name) in candidates}
    if colors.has_rgb(job.first):
        wanted |= {"red", "nir"} if "nir" in candidates else {"red"}
    point_format = max(formats, key=lambda one: len(wanted & {slot.name for slot in points.standard_slots(one)}))
    plan = Plan(point_format, points.standard_slots(point_format), [], {}, {}, job.facts("las").get("remainders", {}))
    for slot in plan.standard[3:]:
        field = candidates.get(names.key(slot.name))
        # In a cloud from LAS, a class that no longer fits is a mistake to report, not a new field.
        if field is not None and (job.facts("las") or _fits(plan, slot, field, preview)):
            plan.fields[slot.name] = field
    return plan


def _derive(plan: Plan, rest: list[FileField], job: WriteJob) -> list[FileField]:
    """Fill the standard slots whose values follow from others. Returns the fields that still need a place."""
    for name in ("return_number", "number_of_returns"):
        if name not in plan.fields:
            plan.derived[name] = lambda batch: np.ones(len(batch), np.uint8)
    if "intensity" not in plan.fields and scans.has_intensity_limits(job.first):
        plan.derived["intensity"] = lambda batch: np.rint(scans.relative_intensity(batch, job.first.metadata) * 65535)
    rank = next((field for field in rest if field.name == "scan_angle_rank" and field.dtype == np.int8), None)
    if rank is None or plan.point_format in _LEGACY_FORMATS or "scan_angle" in plan.fields:
        return rest
    plan.derived["scan_angle"] = lambda batch: np.rint(rank.values(batch) / _DEGREES_A_STEP)
    return [field for field in rest if field is not rank]


def _add_extras(plan: Plan, rest: list[FileField], former: dict[str, Slot], job: WriteJob, preview: Preview) -> None:
    taken = extras.standard_names(plan.standard)
    for field in rest:
        name, slot = extras.free_name(field.name, taken), former.get(field.name)
        if slot is None or not (slot.dtype.shape or _fits(plan, slot, field, preview)):
            slot = _new_slot(name, field)
        if slot is None or len(plan.extra) == _MAX_EXTRAS:
            limits = f"at most {_MAX_EXTRAS} extra numbers, with names of {extras.MAX_NAME_BYTES} bytes"
            job.lose(str(field.attribute), f"the attribute {field.attribute!r} ({limits})")
        else:
            plan.extra.append(extras.renamed(slot, name)._replace(at=plan.point_bytes))
            plan.fields[name] = field
    for at, slot in enumerate(plan.extra[:-1]):  # only the last bytes may go without a descriptor
        plan.extra[at] = slot._replace(descriptor=slot.descriptor or extras.new_descriptor(slot.name, slot.dtype))


def _fits(plan: Plan, slot: Slot, field: FileField, preview: Preview) -> bool:
    if slot.scaling is None and not slot.mask and field.dtype == slot.dtype:
        return True
    return all(plan.stored(slot, field, batch) is not None for batch in preview())


def _new_slot(name: str, field: FileField) -> Slot | None:
    if len(name.encode()) > extras.MAX_NAME_BYTES:
        return None
    dtype = np.dtype(fields.standard_type(field.dtype))
    return Slot(name, 0, dtype, descriptor=extras.new_descriptor(name, dtype))
