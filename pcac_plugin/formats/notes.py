"""Metadata that a format has no place for. It travels as JSON, in comments or in a record of its own."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from math import inf
from numbers import Integral
from typing import Any

import numpy as np

from pcac_plugin.formats import las_notes, stand_ins
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.source import MAX_HEADER_BYTES
from pcac_plugin.model import crs
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.colors import guess_range
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import COLOR_RANGES
from pcac_plugin.model.splats import SOURCE_FACTS

# These describe the file that the cloud came from, or follow from the points, so a conversion need not keep them.
_OF_THE_SOURCE = {"ply", "pcd", "las", "text", "sweep", "arrays", "open3d", "ros", "position_grid", "embedding"}
_OF_THE_SOURCE |= {SOURCE_FACTS}
_MARK = "pcac "
_LINE_CHARACTERS = 900  # Open3D and PCL read header lines into buffers of 1,024 bytes
_MAX_HEADER_CHARACTERS = MAX_HEADER_BYTES // 2  # leaves room for the fields and the other comments
_ARRAY, _BYTES = "$array", "$bytes"


def grid_of(job: WriteJob) -> list[int] | None:
    """The width and height of an organised cloud, unless points have come or gone since."""
    grid = _as_grid(job.first.metadata.get("grid"))
    return grid if grid and grid[0] * grid[1] == job.count else None


def collect(job: WriteJob, held: Collection[str] = ()) -> dict[str, Any]:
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


def refuse(job: WriteJob, held: Collection[str] = ()) -> None:
    """For the formats that have no room for notes."""
    for key in collect(job, held):
        _lose(job, key)


def to_json(
    job: WriteJob, held: Collection[str] = (), written: Cloud | None = None, max_characters: float = inf
) -> str:
    """The notes as ASCII, or "". They give the colours' range if a reader would misjudge it from `written`."""
    entries = []
    for key, value in (collect(job, held) | _writers_notes(job, written)).items():
        text = _as_json({key: value})
        if text is None or len(text) > max_characters:
            _lose(job, key)
        else:
            entries.append(text[1:-1])
            max_characters -= len(text)
    return "{" + ",".join(entries) + "}" if entries else ""


def for_header(job: WriteJob, held: Collection[str], written: Cloud) -> list[str]:
    """The comments that a PLY or PCD header gains: those of a source in the other format, and then the notes."""
    if job.suffix == ".ply":
        remarks = [line.removeprefix("#") for line in job.facts("pcd").get("comments", ()) if ".PCD v" not in line]
    else:
        remarks = [line.partition(" ")[2] for line in job.facts("ply").get("comments", ())]
    lines = [line.strip().encode(errors="replace").decode() for remark in remarks for line in remark.splitlines()]
    text = to_json(job, held, written, _MAX_HEADER_CHARACTERS)
    # Each line of the notes ends in a bar, so that spaces at its end survive.
    return [part for line in lines for part in _parts(line)] + [f"{_MARK}{part}|" for part in _parts(text)]


def is_note(comment: str) -> bool:
    return comment.startswith(_MARK) and comment.endswith("|")


def from_comments(comments: list[str]) -> dict[str, Any]:
    return from_json("".join(comment[len(_MARK) : -1] for comment in comments if is_note(comment)))


def from_json(text: str | bytes) -> dict[str, Any]:
    try:
        notes = json.loads(text or "{}", object_hook=_revived)
        return {key: value for key, value in notes.items() if not _is_reserved(key, value)}
    except (ValueError, TypeError, OverflowError, AttributeError, RecursionError) as error:
        raise CorruptError(f"the pcac notes in the header are damaged: {error}") from None


def apply(notes: dict[str, Any], cloud: Cloud) -> None:
    cloud.metadata |= notes
    if isinstance(notes.get("color_range"), int) and notes["color_range"] in COLOR_RANGES:
        cloud.color_range = int(cloud.metadata.pop("color_range"))


def _is_reserved(key: str, value: Any) -> bool:
    return key in ("elements", "splat_scale") or (key in _OF_THE_SOURCE and isinstance(value, dict))


def _as_grid(value: Any) -> list[int] | None:
    is_pair = isinstance(value, list | tuple | np.ndarray) and len(value) == 2
    return (
        list(map(int, value)) if is_pair and all(isinstance(one, Integral) and int(one) >= 0 for one in value) else None
    )


def _lose(job: WriteJob, key: str) -> None:
    if "metadata" not in job.drop:
        what = {"crs": "the coordinate system", "grid": "the organised grid"}.get(key, "the metadata")
        job.lose(str(key), f"{what} {key!r}")


def _parts(text: str) -> list[str]:
    return [text[at : at + _LINE_CHARACTERS] for at in range(0, len(text), _LINE_CHARACTERS)]


def _writers_notes(job: WriteJob, written: Cloud | None) -> dict[str, Any]:
    """The notes that the writer put in `written`, and its colours' range unless their values show it."""
    if written is None:
        return {}
    notes = {key: written.metadata[key] for key in [stand_ins.NOTE] if key in written.metadata}
    if (colors := written.attributes.get("colors")) is None or written.color_range is None:
        return notes
    is_unchanged = colors is job.first.attributes["colors"]
    is_evident = job.is_range_evident() if is_unchanged else guess_range(colors) == written.color_range
    return notes if is_evident else notes | {"color_range": written.color_range}


def _as_json(value: Any) -> str | None:
    try:
        return json.dumps(_plain(value), separators=(",", ":"))
    except (TypeError, RecursionError):
        return None


def _plain(value: Any) -> Any:
    """A value in JSON's types. Arrays and bytes become dictionaries that `_revived` knows."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) and key not in (_ARRAY, _BYTES) for key in value):
            raise TypeError("JSON would change these keys")
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return {_BYTES: value.hex()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {_ARRAY: value.ravel().tolist(), "dtype": value.dtype.name, "shape": value.shape}
    return value.item() if isinstance(value, np.generic) else value


def _revived(value: dict[str, Any]) -> Any:
    if value.keys() == {_BYTES}:
        return bytes.fromhex(value[_BYTES])
    if value.keys() == {_ARRAY, "dtype", "shape"} and re.fullmatch(r"bool|(u?int|float)[0-9]+", value["dtype"]):
        return np.array(value[_ARRAY], value["dtype"]).reshape(value["shape"])
    return value
