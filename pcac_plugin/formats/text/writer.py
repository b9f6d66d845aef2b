"""A Cloud to a table, in the manner of its source if that had the same suffix."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.formats import colors, fields, guess, names, notes, numbers
from pcac_plugin.formats.fields import FileField
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.text import colmap, preamble
from pcac_plugin.formats.text.extra_columns import GAPS, number_for
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import UnsupportedError

# A name must not break a row, nor start as a spreadsheet's formula, a comment or a number does.
_UNSAFE = r"""[,;|"\x00-\x1f\x85\u2028\u2029\ud800-\udfff]|^[-+=@#/\s]|\s$|^_$"""
_HELD = {".xyz": ("colors", "normals"), ".xyzn": ("normals",), ".xyzrgb": ("colors",), ".pts": ("intensity", "colors")}
_DEFAULTS: dict[str, dict[str, Any]] = {
    ".csv": {"header": True, "separator": ","},
    ".txt": {"header": True},
    ".pts": {"has_count": True},
}


def write(file: BinaryIO, job: WriteJob) -> None:
    if colmap.can_write(job):
        colmap.write(file, job)
        return
    is_own = job.facts("text").get("suffix") == job.suffix and not job.facts("text").get("colmap")
    facts = job.facts("text") if is_own else _DEFAULTS.get(job.suffix, {})
    separator = facts["separator"] if facts.get("separator") in preamble.SEPARATORS else " "
    newline = "\r\n" if facts.get("crlf") else "\n"
    held = list(job.first.attributes) if facts.get("header") else _held(job, facts)
    held = [name for name in held if not _marks_gaps(name, job.first)]
    top, constants = _plan_colors(job, facts) if "colors" in held else (None, {})
    if facts.get("header"):
        constants |= {key: value for key, value in notes.collect(job).items() if number_for(key, value) is not None}
        constants = {key: value for key, value in constants.items() if key not in held}
    notes.refuse(job, held=constants)

    def converted(batch: Cloud) -> Cloud:
        batch = colors.with_fractions(batch, job) if top == 1 else colors.with_levels(batch, top, job) if top else batch
        attributes = {name: batch.attributes[name] for name in held}
        attributes |= {key: np.full(len(batch), number_for(key, value)) for key, value in constants.items()}
        return Cloud(batch.positions, attributes)

    layout = fields.lay_out(
        converted(job.first), facts, fields.NameStyle(_UNSAFE + (r"|\s" if separator == " " else ""))
    )

    def columns_of(batch: Cloud) -> list[np.ndarray]:
        values = converted(batch)
        return [_column(field, values, batch, job) for field in layout]

    labels = [field.name for field in layout]
    are_known = labels == facts.get("fields") and not facts.get("names_follow_row")
    needs_names = facts.get("header") or not (are_known or _are_evident(labels, map(columns_of, job.preview()), job))
    lines, remark = _preamble(job, facts, labels if needs_names else [], separator)
    file.write("".join(line + newline for line in lines).encode(errors="replace"))
    for columns in map(columns_of, job.batches()):
        job.settle()
        if remark and len(columns[0]):
            numbers.write_rows(file, [column[:1] for column in columns], separator, remark + newline)
            columns, remark = [column[1:] for column in columns], ""
        numbers.write_rows(file, columns, separator, newline)


def _held(job: WriteJob, facts: dict[str, Any]) -> list[str]:
    """The attributes that a file without a header has a place for."""
    shapes = {name: values.shape[1:] for name, values in job.first.attributes.items()}
    usual = {name: [(), (1,)] if name == "intensity" else [(3,)] for name in _HELD.get(job.suffix, ())}
    places = usual | {
        found.attribute: [found.shape] for found in names.group(facts.get("fields", [])) if found.attribute
    }
    held = [name for name in places if shapes.get(name) in places[name]]
    for name in shapes:
        if name not in held and not _marks_gaps(name, job.first):
            job.lose(name, repr(name))
    if job.suffix in (".xyzn", ".xyzrgb") and not held and not facts:
        job.settle()
        raise UnsupportedError(f"{job.suffix} needs {_HELD[job.suffix][0]}, and the cloud has none; use .xyz")
    return held


def _marks_gaps(name: str, cloud: Cloud) -> bool:
    marked, marks = cloud.attributes.get(name.removesuffix(GAPS)), cloud.attributes.get(name)
    if marked is None or marks is None or not name.endswith(GAPS):
        return False
    return marks.dtype == bool and marked.dtype.kind in "iu" and marks.ndim == marked.ndim == 1


def _plan_colors(job: WriteJob, facts: dict[str, Any]) -> tuple[int | None, dict[str, Any]]:
    """The range to write colours in (None to leave them), and the column that must state it, if any."""
    is_as_read = facts.get("color_range") == job.full_color
    if not colors.has_rgb(job.first) or (is_as_read and facts.get("count", job.count) == job.count):
        return None, {}
    if is_as_read and job.is_range_evident():
        return None, {}
    if job.suffix == ".xyzrgb":
        return 1, {}
    if job.suffix == ".pts" or colors.fits_8_bits(job):
        return 255, {}
    if job.is_range_evident():
        return None, {}
    can_state = facts.get("header") and "color_range" not in job.first.attributes
    return (None, {"color_range": job.full_color}) if can_state else (1, {})


def _column(field: FileField, converted: Cloud, batch: Cloud, job: WriteJob) -> np.ndarray:
    """Text has no types and is read as float64, so narrower floats are written with the digits that takes."""
    types: dict[str, np.dtype] = {"f": np.dtype(np.float64), "b": np.dtype(np.uint8)}
    values = field._replace(dtype=types.get(field.dtype.kind, field.dtype)).cast(converted, job)
    marks = f"{field.attribute}{GAPS}"
    return np.ma.array(values, mask=batch.attributes[marks]) if _marks_gaps(marks, batch) else values


def _preamble(job: WriteJob, facts: dict[str, Any], labels: list[str], separator: str) -> tuple[list[str], str]:
    """The lines above the rows, and a remark for the end of the first row.

    Names that a file without a header needs go in that remark, as Open3D's tensor reader fails on any other line.
    """
    lines = [line for title in facts.get("titles", ()) for line in title.splitlines()]
    lines = [line if preamble.is_title(line) else f"# {line}" for line in lines]
    spellings = facts.get("spellings", {})
    header = separator.join(names.escape(spellings[name], _UNSAFE) if name in spellings else name for name in labels)
    remark = f" # {header}" if labels and job.count and not facts.get("header") else ""
    if labels and not remark:
        lines.append((facts.get("header_prefix", "") if facts.get("header") else "//") + header)
    return [*lines, str(job.count)] if facts.get("has_count") else lines, remark


def _are_evident(labels: list[str], batches: Iterator[list[np.ndarray]], job: WriteJob) -> bool:
    """Whether a reader would arrive at these names without being told."""
    if len(labels) == 3 or not job.count:
        return len(labels) == 3
    with contextlib.suppress(UnsupportedError):
        return all(guess.column_names(columns, job.suffix) == labels for columns in batches if len(columns[0]))
    return False
