"""A Cloud to a table, in the manner of its source if that had the same suffix."""

from __future__ import annotations

import contextlib
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.formats import colors, fields, names, notes, numbers
from pcac_plugin.formats.fields import Field
from pcac_plugin.formats.job import Job
from pcac_plugin.formats.text import guess, table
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


def write(file: BinaryIO, job: Job) -> None:
    is_own = job.facts("text").get("suffix") == job.suffix
    facts = job.facts("text") if is_own else _DEFAULTS.get(job.suffix, {})
    separator = facts.get("separator") if facts.get("separator") in table.SEPARATORS else " "
    newline = "\r\n" if facts.get("crlf") else "\n"
    held = list(job.first.attributes) if facts.get("header") else _held(job, facts)
    full = None if facts.get("color_range") == job.full_color else _full_color(job)

    def converted(batch: Cloud) -> Cloud:
        batch = _with_colors(batch, full, job) if full and "colors" in held else batch
        return Cloud(batch.positions, {name: batch.attributes[name] for name in held})

    first = converted(job.first)
    layout = fields.lay_out(first, facts, fields.Style(_UNSAFE + (r"|\s" if separator == " " else "")))
    notes.refuse(job)
    for batch in job.batches():
        columns = _columns(first if batch is job.first else converted(batch), layout, job)
        job.settle()
        if batch is job.first:
            lines = _head(job, facts, layout, columns, str(separator))
            file.write("".join(line + newline for line in lines).encode(errors="replace"))
        numbers.write_rows(file, columns, str(separator), newline)


def _held(job: Job, facts: dict[str, Any]) -> list[str]:
    """The attributes that a file without a header has a place for."""
    shapes = {name: values.shape[1:] for name, values in job.first.attributes.items()}
    usual = {name: [(), (1,)] if name == "intensity" else [(3,)] for name in _HELD.get(job.suffix, ())}
    places = usual | {
        found.attribute: [found.shape] for found in names.group(facts.get("fields", [])) if found.attribute
    }
    held = [name for name in places if shapes.get(name) in places[name]]
    for name in shapes:
        if name not in held:
            job.lose(name, repr(name))
    if job.suffix in (".xyzn", ".xyzrgb") and not held and not facts:
        job.settle()
        raise UnsupportedError(f"{job.suffix} needs {_HELD[job.suffix][0]}, and the cloud has none; use .xyz")
    return held


def _full_color(job: Job) -> int | None:
    """The range to write colours in, or None to leave them."""
    if not colors.has_rgb(job.first):
        return None
    if job.suffix == ".xyzrgb":
        return 1
    return 255 if job.suffix == ".pts" or colors.fits_8_bits(job) else None


def _with_colors(batch: Cloud, full: int, job: Job) -> Cloud:
    if full != 1:
        return colors.with_levels(batch, full, job)
    return Cloud(
        batch.positions, batch.attributes | {"colors": batch.attributes["colors"] / np.float64(job.full_color)}
    )


def _columns(batch: Cloud, layout: list[Field], job: Job) -> list[np.ndarray]:
    """Text has no types and is read as float64, so narrower floats are written with the digits that takes."""
    types: dict[str, np.dtype] = {"f": np.dtype(np.float64), "b": np.dtype(np.uint8)}
    return [field._replace(dtype=types.get(field.dtype.kind, field.dtype)).cast(batch, job) for field in layout]


def _head(job: Job, facts: dict[str, Any], layout: list[Field], columns: list[np.ndarray], separator: str) -> list[str]:
    lines = [line for title in facts.get("titles", ()) for line in title.splitlines()]
    lines = [line if table.is_title(line) else f"# {line}" for line in lines]
    labels = [field.name for field in layout]
    if facts.get("header") or not (labels == facts.get("fields") or _are_evident(labels, columns, job.suffix)):
        spellings = facts.get("spellings", {})
        labels = [names.escape(spellings[label], _UNSAFE) if label in spellings else label for label in labels]
        prefix = facts.get("header_prefix", "") if facts.get("header") else "//"
        lines.append(prefix + separator.join(labels))
    return [*lines, str(job.count)] if facts.get("has_count") else lines


def _are_evident(labels: list[str], columns: list[np.ndarray], suffix: str) -> bool:
    """Whether a reader would arrive at these names without a header."""
    with contextlib.suppress(UnsupportedError):
        return guess.column_names(columns, suffix) == labels and (len(columns[0]) > 0 or len(labels) == 3)
    return False
