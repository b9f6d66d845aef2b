"""What the columns of a table without names are, judged by their values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.model.errors import UnsupportedError

Table = Sequence[np.ndarray]  # columns

XYZ = ["x", "y", "z"]
_RGB = ["red", "green", "blue"]
_NORMAL = ["nx", "ny", "nz"]
_BY_SUFFIX = {".xyzn": _NORMAL, ".xyzrgb": _RGB, ".pts": ["intensity", *_RGB]}

_UNIT_ERROR = 0.03  # of a normal's squared length: covers two decimals
_MAX_LABELS = 64  # a column with more distinct whole numbers may be a measurement
_MAX_CHANNEL_RATIO = 3  # between the peaks of a colour's channels
_CLEARLY = 3  # times as unlike each other: enough to rule one reading out
_MIN_ROWS_TO_COUNT = 5  # fewer whole numbers can rise one by one by chance


def column_names(columns: Table, suffix: str = "") -> list[str]:
    """x, y and z come first. Then the suffix decides, and where it does not, the values do.

    Where the values allow several readings, the error gives those readings and no other.
    """
    fixed = _BY_SUFFIX.get(suffix, [])
    if suffix == ".pts" and len(columns) != 7:
        fixed = ["intensity"] if len(columns) == 4 else _RGB if _are_levels(columns[3:]) else fixed
        fixed = [] if len(columns) == 9 else fixed
    fixed = fixed if len(columns) >= 3 + len(fixed) else []
    readings = _readings(columns, XYZ + fixed)
    if len(columns) > 3 + len(fixed) and _is_point_number(columns, readings[0]):
        numbered = _readings(columns, ["point", *XYZ, *fixed][: len(columns)])[0]
        raise UnsupportedError(
            f"there is no header, and column 1 looks like a point number. If it is, pass {_option(numbered, columns)} "
            "(with y before x if the northing comes first); if it is x, name the columns so"
        )
    if len(readings) > 1:
        starts = " or ".join(str(reading.index("red") + 1) for reading in readings)
        options = " or ".join(_option(reading, columns) for reading in _likeliest(readings, columns))
        raise UnsupportedError(f"there is no header, and colour could start in column {starts}; pass {options}")
    return _completed(readings[0], columns)


def sweep_names(columns: Table, usual: list[str]) -> list[str]:
    """The `usual` names, unless the values show normals or colours. A sensor's own columns can pass for dull ones."""
    readings = [
        reading
        for reading in _readings(columns, XYZ)
        if "red" not in reading or _are_alike(_triple(columns, reading.index("red")))
    ]
    if readings and any(readings[0][3:]):
        return _completed(_likeliest(readings, columns)[0], columns)
    normals = _with_normals(columns, XYZ)
    if "nx" in normals:
        return _completed(normals, columns)
    return [usual[at] if at < len(usual) else f"column_{at + 1}" for at in range(len(columns))]


def has_normals(columns: Table) -> bool:
    """Whether three columns have unit length in most rows, and not merely because one is 1 and the others 0."""
    names = _with_normals(columns, XYZ)
    return "nx" in names and bool(_triple(columns, names.index("nx")).all(axis=0).mean() > 0.5)


def _readings(columns: Table, known: list[str]) -> list[list[str]]:
    """Each way to place normals and colours after the `known` columns. Other columns have the name ""."""
    names = _with_normals(columns, known)
    starts = [] if "red" in names else [at for at in _free_triples(names) if _are_colors(_triple(columns, at))]
    if len(starts) == 2 and starts[1] == starts[0] + 1 and (columns[starts[0] + 3] == 255).all():
        return [_placed(names, starts[0], [*_RGB, "alpha"])]
    return [_placed(names, at, _RGB) for at in starts] or [names]


def _with_normals(columns: Table, known: list[str]) -> list[str]:
    names = known + [""] * (len(columns) - len(known))
    starts = (at for at in _free_triples(names) if _are_normals(_triple(columns, at)))
    return names if "nx" in names or (at := next(starts, None)) is None else _placed(names, at, _NORMAL)


def _completed(names: list[str], columns: Table) -> list[str]:
    """A single column that is left is intensity if it looks like it. The others are known by their place."""
    if names.count("") == 1 and "intensity" not in names and _is_intensity(columns[names.index("")]):
        names = _placed(names, names.index(""), ["intensity"])
    return [name or f"column_{at + 1}" for at, name in enumerate(names)]


def _likeliest(readings: list[list[str]], columns: Table) -> list[list[str]]:
    """The readings whose three channels are about as like each other as those of the best, which comes first."""
    if len(readings) == 1:
        return readings
    unlikeness = [_unlikeness(_triple(columns, one.index("red"))) if "red" in one else 0 for one in readings]
    ranked = sorted(zip(unlikeness, readings, strict=True))[:2]
    return [reading for value, reading in ranked if value <= _CLEARLY * ranked[0][0]]


def _option(names: list[str], columns: Table) -> str:
    return f"columns={','.join(_completed(names, columns))!r}"


def _placed(names: list[str], at: int, new: list[str]) -> list[str]:
    return [*names[:at], *new, *names[at + len(new) :]]


def _free_triples(names: list[str]) -> list[int]:
    return [at for at in range(len(names) - 2) if not any(names[at : at + 3])]


def _triple(columns: Table, at: int) -> np.ndarray:
    return np.array(columns[at : at + 3], np.float64)


def _is_whole(values: np.ndarray) -> bool:
    return bool((np.floor(values) == values).all())


def _is_point_number(columns: Table, reading: list[str]) -> bool:
    """Whether column 1 is whole numbers that never repeat, and either count up or lie beside real coordinates."""
    first = columns[0]
    if len(first) < 2 or all(reading) or not _is_whole(first) or len(np.unique(first)) < len(first):
        return False
    counts_up = bool((np.diff(first[:_MIN_ROWS_TO_COUNT]) == 1).all())
    has_fractions = not (_is_whole(columns[1]) and _is_whole(columns[2]))
    return (counts_up and has_fractions) or (len(first) >= _MIN_ROWS_TO_COUNT and (counts_up or has_fractions))


def _are_normals(triple: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        squares = np.square(triple).sum(axis=0)
    squares = squares[squares > 0]  # zero and NaN both mean "no normal"
    return len(squares) > 0 and bool((np.abs(squares - 1) < _UNIT_ERROR).all())


def _are_levels(columns: Table) -> bool:
    return len(columns) == 3 and _are_colors(triple := _triple(columns, 0)) and _is_whole(triple)


def _are_colors(triple: np.ndarray) -> bool:
    if not ((triple >= 0) & (triple <= 65535)).all():
        return False
    peak = triple.max(initial=0)
    return peak <= 1 or (_is_whole(triple) and (peak <= 255 or triple.shape[1] < _MAX_LABELS or _are_alike(triple)))


def _are_alike(triple: np.ndarray) -> bool:
    peaks = triple.max(axis=1, initial=0)
    return bool(0 < peaks.max() <= _MAX_CHANNEL_RATIO * peaks.min())


def _unlikeness(triple: np.ndarray) -> float:
    """How far apart the three columns' quantiles lie, on average."""
    return float(np.ptp(np.sort(triple), axis=0).mean()) if triple.size else 0.0


def _is_intensity(values: np.ndarray) -> bool:
    """A measurement changes from point to point. Labels are few or come in runs, and times and numbers only rise."""
    values = values[np.isfinite(values)].astype(np.float64)
    steps = np.diff(values)
    if len(values) > _MIN_ROWS_TO_COUNT and (steps >= 0).all() and steps.any():
        return False
    if not _is_whole(values):
        return True
    are_few = len(np.unique(values)) <= min(_MAX_LABELS, 0.75 * len(values))
    return not are_few and 2 * int(np.count_nonzero(steps)) >= len(steps)
