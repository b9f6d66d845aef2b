"""Columns that say what a table's numbers cannot: one that marks gaps, and those that repeat one fact in every row."""

from __future__ import annotations

from typing import Any

from pcac_plugin.model.options import COLOR_RANGES

GAPS = "__missing"  # ends the name of the attribute that marks the empty cells of a column of long integers

# For each fact: the attribute that it is about, and its values by the number that the column holds.
CONSTANTS: dict[str, tuple[str, dict[float, Any]]] = {
    "color_range": ("colors", {top: top for top in COLOR_RANGES}),
    "gps_time_type": ("gps_time", {0: "week", 1: "standard"}),  # as LAS numbers them
}


def number_for(key: str, value: Any) -> float | None:
    """The number that a constant column holds for a fact, or None if no column can state it."""
    if key not in CONSTANTS or not isinstance(value, int | str):
        return None
    return next((number for number, meaning in CONSTANTS[key][1].items() if meaning == value), None)
