"""What the columns of a table without a header are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.model.errors import UnsupportedError

_RGB = ["red", "green", "blue"]
_NORMAL = ["nx", "ny", "nz"]


def column_names(columns: Sequence[np.ndarray], suffix: str) -> list[str]:
    """x, y and z come first. Then the suffix decides, and where it does not, the values do."""
    names = ["x", "y", "z"] + [""] * (len(columns) - 3)
    fixed = {".xyzn": _NORMAL, ".xyzrgb": _RGB, ".pts": ["intensity", *_RGB]}.get(suffix, [])
    if len(columns) >= 3 + len(fixed) and (suffix, len(columns)) != (".pts", 9):
        names[3 : 3 + len(fixed)] = fixed
    if "nx" not in names and (starts := [at for at in _free_triples(names) if _are_normals(columns[at : at + 3])]):
        names[starts[0] : starts[0] + 3] = _NORMAL
    if "red" not in names:
        _name_colors(names, columns)
    if names.count("") == 1 and "intensity" not in names:
        names[names.index("")] = "intensity"
    return [name or f"column_{at + 1}" for at, name in enumerate(names)]


def _name_colors(names: list[str], columns: Sequence[np.ndarray]) -> None:
    starts = [at for at in _free_triples(names) if _are_colors(columns[at : at + 3])]
    if len(starts) == 1:
        names[starts[0] : starts[0] + 3] = _RGB
    elif len(starts) == 2 and starts[1] == starts[0] + 1 and (columns[starts[0] + 3] == 255).all():
        names[starts[0] : starts[0] + 4] = [*_RGB, "alpha"]
    elif starts:
        raise UnsupportedError(
            f"there is no header, and colour could start in column {starts[0] + 1} or {starts[1] + 1}; "
            "name the columns, as in columns='x,y,z,intensity,red,green,blue' (--columns)"
        )


def _free_triples(names: list[str]) -> list[int]:
    return [at for at in range(len(names) - 2) if not any(names[at : at + 3])]


def _are_normals(triple: Sequence[np.ndarray]) -> bool:
    with np.errstate(all="ignore"):
        squares = np.sum([np.square(column, dtype=np.float64) for column in triple], axis=0)
    squares = squares[squares > 0]  # zero and NaN both mean "no normal"
    return len(squares) > 0 and bool((np.abs(squares - 1) < 0.03).all())


def _are_colors(triple: Sequence[np.ndarray]) -> bool:
    if not all(((column >= 0) & (column <= 65535)).all() for column in triple):
        return False
    return all((column <= 1).all() for column in triple) or all((column % 1 == 0).all() for column in triple)
