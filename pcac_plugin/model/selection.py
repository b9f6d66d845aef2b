"""What becomes of a cloud's metadata when its points are reordered or removed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pcac_plugin.model.errors import DataLossError

POINT_INDICES = ("vertex_indices", "vertex_index", "vertex1", "vertex2")
_INDEPENDENT_ROWS = ("face", "edge")  # in other elements, such as a range grid, a row's place has meaning


def indexed_elements(metadata: Mapping[str, Any]) -> list[str]:
    """The names of the elements, such as a mesh's faces, that refer to points by index."""
    elements = metadata.get("elements")
    if not isinstance(elements, Mapping):
        return []
    return [name for name, table in elements.items() if isinstance(table, Mapping) and table.keys() & POINT_INDICES]


def points_indexed(metadata: Mapping[str, Any]) -> int:
    """How many points a cloud must have for these elements' indices."""
    tables = [metadata["elements"][name] for name in indexed_elements(metadata)]
    columns = [table[key] for table in tables for key in table.keys() & POINT_INDICES]
    arrays = [np.asarray(column.get("values") if isinstance(column, Mapping) else column) for column in columns]
    return max((int(array.max()) + 1 for array in arrays if array.size and array.dtype.kind in "iu"), default=0)


def select_metadata(metadata: Mapping[str, Any], indices: np.ndarray, count: int) -> dict[str, Any]:
    """The metadata that is true of the points at `indices`, in that order, of a cloud of `count`."""
    if len(indices) == count and _is_whole(metadata, count) and np.array_equal(indices, np.arange(count)):
        return dict(metadata)
    selected = without_layout(metadata, whole=len(indices) >= count)
    if names := indexed_elements(metadata):
        new_index = np.full(count, -1)
        new_index[indices] = np.arange(len(indices))
        elements = metadata["elements"]
        selected["elements"] = {**elements, **{name: _renumber(name, elements[name], new_index) for name in names}}
    return selected


def without_layout(metadata: Mapping[str, Any], whole: bool) -> dict[str, Any]:
    """Forget the pixel grid and, unless the cloud is still `whole`, the embedding of its shape."""
    stale = ("grid",) if whole else ("grid", "embedding")
    return {key: value for key, value in metadata.items() if key not in stale}


def without_elements(metadata: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    elements = metadata.get("elements")
    if not isinstance(elements, Mapping) or not elements.keys() & names:
        return metadata
    return metadata | {"elements": {name: table for name, table in elements.items() if name not in names}}


def _is_whole(metadata: Mapping[str, Any], count: int) -> bool:
    """False for a batch that carries the grid of the larger cloud that it comes from."""
    match metadata.get("grid"):
        case [int(width), int(height)]:
            return width * height == count
    return True


def _renumber(name: str, table: Mapping[str, Any], new_index: np.ndarray) -> dict[str, Any]:
    try:
        renumbered, broken = _follow(table, new_index)
        if not np.any(broken):
            return renumbered
        if name not in _INDEPENDENT_ROWS:
            raise ValueError("it refers to points that would be removed")
        return {key: _keep_rows(column, ~broken) for key, column in renumbered.items()}
    except (ValueError, TypeError, LookupError) as error:  # metadata can hold anything
        raise DataLossError(f"element {name!r} cannot follow its points: {error}") from None


def _follow(table: Mapping[str, Any], new_index: np.ndarray) -> tuple[dict[str, Any], Any]:
    """The table with new indices, and which of its rows refer to a point that is gone."""
    renumbered = dict(table)
    broken: Any = False
    for key in table.keys() & POINT_INDICES:
        ragged = isinstance(table[key], Mapping)
        old = np.asarray(table[key]["values"] if ragged else table[key])
        if old.size == 0:
            continue
        if old.dtype.kind not in "iu" or old.max() >= len(new_index):
            raise ValueError(f"its {key} are not indices into this cloud")
        new = np.where(old < 0, old, new_index[old.clip(0)]).astype(np.int64)  # -1 ends a triangle strip
        lost = (new < 0) & (old >= 0)
        new = new.astype(old.dtype if new.max() <= np.iinfo(old.dtype).max else np.int32)
        if ragged:
            renumbered[key] = {**table[key], "values": new}
            broken = broken | (np.bincount(_owners(table[key])[lost], minlength=len(table[key]["counts"])) > 0)
        else:
            renumbered[key] = new
            broken = broken | lost.reshape(len(lost), -1).any(axis=1)
    return renumbered, broken


def _owners(column: Mapping[str, Any]) -> np.ndarray:
    """The row of each value of a ragged list."""
    counts = np.asarray(column["counts"]).astype(np.intp)
    if counts.sum(dtype=float) != len(column["values"]):
        raise ValueError("a list's counts do not add up to its values")
    return np.repeat(np.arange(len(counts)), counts)


def _keep_rows(column: Any, kept: np.ndarray) -> Any:
    if not isinstance(column, Mapping):
        return np.asarray(column)[kept]
    counts = np.asarray(column["counts"])
    return {**column, "counts": counts[kept], "values": np.asarray(column["values"])[kept[_owners(column)]]}
