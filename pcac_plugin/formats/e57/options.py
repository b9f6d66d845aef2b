"""The ways to store a scan's fields, the preferred one first. The last always holds them, if E57 can at all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.formats.e57 import prototype
from pcac_plugin.formats.e57.prototype import CARTESIAN, COLORS, NORMALS, STATES, Encoding, Prototype
from pcac_plugin.formats.e57.tables import Block
from pcac_plugin.formats.fields import FileField
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.scans import Pose
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import to_levels

Converted = tuple[Any, Any]  # a row of values for each field, and by how much they may be off: a number or an array

_ULPS = 8  # units in the last place that a turn and a shift, there and back, can cost
_SINGLE, _DOUBLE = Encoding("single"), Encoding("double")
_STATE, _BYTE = Encoding("integer", 0, 2), Encoding("integer", 0, 255)
_NO_RETURN = 2  # the invalid state of a point whose coordinates mean nothing
_HALF_A_16_BIT_LEVEL = 0.5001 / 65535  # the error in colours that the reader has stretched to integers
_FLOAT_STRETCH_ERROR = 1e-12


class Option(NamedTuple):
    """One way to store some fields. With an empty prototype it leaves them out, if they are all zero."""

    prototype: Prototype
    convert: Callable[[Cloud], Converted]
    color_limits: list[float] | None = None  # if the header must state others than the source's

    def block(self, points: Cloud) -> Block | None:
        """The values as a reader will have them, or None if this way would change any."""
        columns, tolerance = self.convert(points)
        if not self.prototype:
            return None if np.any(columns) else {}
        tolerances = np.broadcast_to(tolerance, (len(self.prototype), len(points)))
        block = {}
        for (name, encoding), column, its_tolerance in zip(self.prototype.items(), columns, tolerances, strict=True):
            if (held := encoding.held(column, its_tolerance)) is None:
                return None
            block[name] = held
        return block


class SourceScan(NamedTuple):
    """What the reader recorded of a scan (`reader._Scan.facts`). It is empty for a scan that came from no E57."""

    pose: Pose
    prototype: Prototype
    extents: dict[str, list[float]]
    color_limits: list[list[float]]

    @classmethod
    def of(cls, pose: Pose, facts: dict[str, Any]) -> SourceScan:
        fields = {name: Encoding(**encoding) for name, encoding in facts.get("prototype", {}).items()}
        return cls(pose, fields, facts.get("extents", {}), facts.get("color_limits", []))

    @property
    def axes(self) -> tuple[str, ...]:
        return prototype.coordinates_of(self.prototype) if self.prototype else CARTESIAN

    @property
    def state_attribute(self) -> str:
        return prototype.plain_name(STATES[self.axes])

    def as_it_was(self, names: Sequence[str], convert: Callable[[Cloud], Converted]) -> Iterator[Option]:
        """The source's own way, which leaves out the fields that it lacked."""
        if self.prototype:
            has_them = set(names) <= self.prototype.keys()
            yield Option({name: self.prototype[name] for name in names if has_them}, convert)


def for_positions(source: SourceScan, job: WriteJob, has_invalid_points: bool) -> Iterator[Option]:
    """The invalid state comes with the coordinates."""
    state, grid = STATES[source.axes], job.facts("position_grid")
    had_state = state in source.prototype or not source.prototype
    has_state = has_invalid_points or (had_state and source.state_attribute in job.first.attributes)

    def option(encodings: Sequence[Encoding]) -> Option:
        fields = dict(zip(source.axes, encodings, strict=True)) | ({state: _STATE} if has_state else {})
        return Option(fields, functools.partial(_coordinates, source, has_state))

    if source.prototype:
        encodings = [source.prototype[name] for name in source.axes]
        yield option(encodings)
        if all(encoding.kind == "single" for encoding in encodings):  # writers state limits that points pass
            yield option([_SINGLE] * 3)
    elif {"scale", "offset"} <= grid.keys():
        axes = zip(map(float, grid["scale"]), map(float, grid["offset"]), strict=True)
        yield option([Encoding("scaled", -(2**31), 2**31 - 1, scale, offset) for scale, offset in axes])
    elif job.first.positions.itemsize <= 4:
        yield option([_SINGLE] * 3)
    yield option([_DOUBLE] * 3)


def for_colors(source: SourceScan, job: WriteJob) -> Iterator[Option]:
    """Colours from another format take 8 bits if that is exact, as many programs read no others."""
    full = job.full_color

    def as_they_are(points: Cloud) -> Converted:
        return points.attributes["colors"].T, 0

    def between_limits(points: Cloud) -> Converted:
        values, (low, high) = points.attributes["colors"].T, np.array(source.color_limits, float).T[..., None]
        error = _HALF_A_16_BIT_LEVEL if values.dtype.kind in "iu" else _FLOAT_STRETCH_ERROR
        return values * ((high - low) / full) + low, (high - low) * error

    def in_8_bits(white: int, points: Cloud) -> Converted:
        levels, is_exact = to_levels(points.attributes["colors"], white, 255)
        return levels.T if is_exact else np.full((3, len(points)), np.nan), 0

    is_stretched = any(list(limits) != [0, full] for limits in source.color_limits)
    yield from source.as_it_was(COLORS, between_limits if is_stretched else as_they_are)
    if not source.prototype:
        for white in (full, 255 * 256) if full == 65535 else (full,):  # LAS prescribes the second
            yield Option(dict.fromkeys(COLORS, _BYTE), functools.partial(in_8_bits, white), [0, 255])
    encoding = prototype.encoding_for("colors", job.first.attributes["colors"].dtype)
    yield Option(
        dict.fromkeys(COLORS, encoding), as_they_are, [0, full] if encoding.kind == "integer" else [0.0, full * 1.0]
    )


def for_turned_normals(source: SourceScan) -> Iterator[Option]:
    def turned_back(points: Cloud) -> Converted:
        normals = source.pose.rotation.T @ points.attributes["normals"].T
        return normals, _ULPS * np.spacing(np.abs(normals).max(axis=0))

    yield from source.as_it_was(NORMALS, turned_back)
    yield Option(dict.fromkeys(NORMALS, _DOUBLE), turned_back)


def for_field(source: SourceScan, field: FileField, path: str, is_new: bool) -> Iterator[Option]:
    """A field that `is_new` is in none of the source's scans. Any other is only filler in those that lacked it."""

    def as_it_is(points: Cloud) -> Converted:
        return [field.values(points)], 0

    if not is_new:
        yield from source.as_it_was([path], as_it_is)
    yield Option({path: prototype.encoding_for(path, field.dtype)}, as_it_is)


def _coordinates(source: SourceScan, has_state: bool, points: Cloud) -> Converted:
    """The points in the scanner's frame. One that has no position gets its stored coordinates back, or zeros."""
    pose, is_valid = source.pose, np.isfinite(points.positions).all(axis=1)
    positions = points.positions if is_valid.all() else np.where(is_valid[:, None], points.positions, 0)
    columns, tolerance = positions.T, np.zeros((3, len(points)))
    if pose.turns or pose.translation.any() or source.axes != CARTESIAN:
        columns = pose.rotation.T @ (positions - pose.translation).T
        tolerance += _ULPS * np.spacing(np.abs(columns).max(axis=0) + np.abs(pose.translation).max())
    if source.axes != CARTESIAN:
        columns, tolerance = _spherical(columns, tolerance[0], source.extents.get("sphericalAzimuth", [0, 0]))
    if not is_valid.all():
        stored = points.attributes.get(prototype.INVALID_COORDINATES)
        columns = np.where(is_valid, columns, 0 if stored is None else stored.T)
        tolerance[:, ~is_valid] = np.inf
    if not has_state:
        return columns, tolerance
    states = points.attributes.get(source.state_attribute, np.zeros(len(points), np.uint8))
    states = np.where(is_valid | (states != 0), states, _NO_RETURN)
    return [*columns, states], np.vstack([tolerance, np.zeros(len(points))])


def _spherical(cartesian: np.ndarray, tolerance: np.ndarray, azimuths: list[float]) -> Converted:
    """Range, azimuth and elevation. If the source's `azimuths` run on past half a turn, so do these."""
    x, y, z = cartesian
    across = np.hypot(x, y)
    distance, azimuth = np.hypot(across, z), np.arctan2(y, x)
    with np.errstate(all="ignore"):
        tolerances = np.array([tolerance, tolerance / across, tolerance / distance])
    if azimuths[1] > np.pi:
        azimuth[azimuth < azimuths[0] - tolerances[1]] += 2 * np.pi
    return np.array([distance, azimuth, np.arctan2(z, across)]), tolerances
