"""Metadata that a format has no place for. It travels as JSON, in comments or in a record of its own."""

from __future__ import annotations

import json
from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

from pcac_plugin.formats import las_notes
from pcac_plugin.formats.job import Job
from pcac_plugin.model import crs
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import COLOR_RANGES

# These describe the file that the cloud came from, or follow from the points, so a conversion need not keep them.
_OF_THE_SOURCE = {"ply", "pcd", "las", "text", "sweep", "position_grid", "embedding"}
_MARK = "pcac "
_LINE_CHARACTERS = 900  # Open3D and PCL read header lines into buffers of 1,024 bytes


def grid_of(job: Job) -> list[int] | None:
    """The width and height of an organised cloud, unless points have come or gone since."""
    grid = _as_grid(job.first.metadata.get("grid"))
    return grid if grid and grid[0] * grid[1] == job.count else None


def collect(job: Job, held: Collection[str] = ()) -> dict[str, Any]:
    """The metadata that must not vanish, apart from the keys that the format holds in its own way."""
    notes = {key: value for key, value in job.first.metadata.items() if not _is_reserved(key, value)}
    if _as_grid(notes.get("grid")):
        notes["grid"] = grid_of(job)
    notes["crs"] = None if "crs" in job.drop else crs.of(job.first.metadata)
    notes |= las_notes.collect(job)
    if "elements" not in held:
        for name, properties in job.facts("elements").items():
            if name not in job.drop and any(len(values) for values in properties.values()):
                job.lose(name, f"the element {name!r}")
    return {key: value for key, value in notes.items() if key not in held and value is not None}


def refuse(job: Job) -> None:
    """For the formats that hold nothing but points."""
    for key in collect(job):
        _lose(job, key)


def to_json(job: Job, held: Collection[str] = (), written: Cloud | None = None) -> str:
    """The notes as ASCII, or "". They give the colours' range if a reader would misjudge it from `written`."""
    notes = collect(job, held)
    for key in [key for key, value in notes.items() if not isinstance(key, str) or not _is_json(value)]:
        _lose(job, key)
        del notes[key]
    if written is not None and job.is_whole and "colors" in written.attributes:
        stated = written.color_range
        if stated not in (None, Cloud(written.positions, written.attributes).full_color()):
            notes["color_range"] = stated
    return json.dumps(notes, separators=(",", ":")) if notes else ""


def to_comments(text: str) -> list[str]:
    """Each line ends in a bar, so that spaces at its end survive."""
    return [f"{_MARK}{text[at : at + _LINE_CHARACTERS]}|" for at in range(0, len(text), _LINE_CHARACTERS)]


def is_note(comment: str) -> bool:
    return comment.startswith(_MARK) and comment.endswith("|")


def from_comments(comments: list[str]) -> dict[str, Any]:
    return from_json("".join(comment[len(_MARK) : -1] for comment in comments if is_note(comment)))


def from_json(text: str | bytes) -> dict[str, Any]:
    try:
        return {key: value for key, value in json.loads(text or "{}").items() if not _is_reserved(key, value)}
    except (ValueError, AttributeError, RecursionError) as error:
        raise CorruptError(f"the pcac notes in the header are damaged: {error}") from None


def apply(notes: dict[str, Any], cloud: Cloud) -> None:
    cloud.metadata |= notes
    if notes.get("color_range") in COLOR_RANGES:
        cloud.color_range = int(cloud.metadata.pop("color_range"))


def _is_reserved(key: str, value: Any) -> bool:
    return key in ("elements", "splat_scale") or (key in _OF_THE_SOURCE and isinstance(value, dict))


def _as_grid(value: Any) -> list[int] | None:
    is_pair = isinstance(value, list | tuple | np.ndarray) and len(value) == 2
    return (
        list(map(int, value)) if is_pair and all(isinstance(one, Integral) and int(one) >= 0 for one in value) else None
    )


def _lose(job: Job, key: str) -> None:
    if "metadata" not in job.drop:
        what = {"crs": "the coordinate system", "grid": "the organised grid"}.get(key, "the metadata")
        job.lose(str(key), f"{what} {key!r}")


def _is_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_json, value))
    return value is None or isinstance(value, int | float | str)
