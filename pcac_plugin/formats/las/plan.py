"""Which point format a cloud takes, and which slot of it each field goes to."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.formats import colors, fields, names
from pcac_plugin.formats.fields import Field
from pcac_plugin.formats.job import Job
from pcac_plugin.formats.las import header, points
from pcac_plugin.formats.las.points import Slot
from pcac_plugin.model.cloud import Cloud

_MAX_NAME_BYTES = 32
_MAX_EXTRAS = header.MAX_VLR_BYTES // points.DESCRIPTOR_BYTES


class Plan(NamedTuple):
    point_format: int
    standard: list[Slot]
    extras: list[Slot]
    sources: dict[str, Field]  # by slot name; the positions are apart

    @property
    def point_bytes(self) -> int:
        return [*self.standard, *self.extras][-1].end


def make(job: Job, first: Cloud, needs_legacy: bool) -> Plan:
    facts = job.facts("las")
    former = {slot.name: slot for slot in points.extra_slots(facts)} if "point_format" in facts else {}
    arrays = [name for name, slot in former.items() if slot.dtype.shape == _shape(first, name) != ()]
    layout = [field for field in fields.lay_out(first, facts, points.STYLE, arrays) if field.attribute is not None]
    point_format = _point_format(
        facts, first, {names.key(f.name) for f in layout if f.name not in former}, needs_legacy
    )
    plan = Plan(point_format, points.standard_slots(point_format), [], {})
    rest = _fill_standard(plan, layout, former, first, job)
    taken = {slot.name for slot in plan.standard} | {*"xyz"}
    for field in rest:
        slot = _extra_slot(field, former.get(field.name), taken, plan.point_bytes, first)
        if slot is None or len(plan.extras) == _MAX_EXTRAS:
            limits = f"at most {_MAX_EXTRAS} extra numbers, with names of {_MAX_NAME_BYTES} bytes"
            job.lose(str(field.attribute), f"the attribute {field.attribute!r} ({limits})")
        else:
            plan.extras.append(slot)
            plan.sources[slot.name] = field
    for at, slot in enumerate(plan.extras[:-1]):  # only the last bytes may go without a descriptor
        plan.extras[at] = slot._replace(descriptor=slot.descriptor or points.new_descriptor(slot.name, slot.dtype))
    return plan


def _shape(cloud: Cloud, name: str) -> tuple[int, ...] | None:
    return cloud.attributes[name].shape[1:] if name in cloud.attributes else None


def _point_format(facts: dict[str, Any], first: Cloud, keys: set[str], needs_legacy: bool) -> int:
    """The least format with the optional fields that the cloud has, from the same generation as its source's."""
    is_legacy = needs_legacy or "scananglerank" in keys
    if "point_format" in facts:
        is_legacy = facts["point_format"] < points.FIRST_EXTENDED_FORMAT
    wanted = {name for name in ("gps_time", "wavepacket_index") if names.key(name) in keys}
    if colors.has_rgb(first):
        wanted |= {"red", "nir"} if "nir" in keys and not is_legacy else {"red"}
    formats = points.FORMATS[0 if is_legacy else points.FIRST_EXTENDED_FORMAT :]
    return next(one for one in formats if wanted <= {slot.name for slot in points.standard_slots(one)})


def _fill_standard(plan: Plan, layout: list[Field], former: dict[str, Slot], first: Cloud, job: Job) -> list[Field]:
    """Give the standard slots their fields, whatever the letter case. Returns the fields that are left."""
    by_key = {names.key(field.name): field for field in layout if field.name not in former}
    by_name = {field.name: field for field in layout}
    rgb = [field for field in layout if field.attribute == "colors"] if colors.has_rgb(first) else []
    by_name |= {("red", "green", "blue")[field.place[0]]: field for field in rgb}
    for slot in plan.standard[3:]:
        field = by_name.get(slot.name) or by_key.get(names.key(slot.name))
        # In a cloud from LAS, a class that no longer fits is a mistake to report, not a new field.
        if field is not None and (job.facts("las") or slot.stored(field.values(first)) is not None):
            plan.sources[slot.name] = field
    return [field for field in layout if field not in plan.sources.values()]


def _extra_slot(field: Field, former: Slot | None, taken: set[str], at: int, first: Cloud) -> Slot | None:
    name = points.free_name(field.name, taken)
    if former is not None and (former.dtype.shape or former.stored(field.values(first)) is not None):
        return former._replace(name=name, at=at)
    if len(name.encode()) > _MAX_NAME_BYTES:
        return None
    dtype = np.dtype(fields.standard_type(field.dtype))
    return Slot(name, at, dtype, descriptor=points.new_descriptor(name, dtype))
