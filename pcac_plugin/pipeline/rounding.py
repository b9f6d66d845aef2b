"""The loss that `precision=` and the steps of `q={...}` ask for. A reader may have to round alike (spec/chunk.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.integers.grids import step_grid
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.options import Options


def round_attributes(cloud: Cloud, options: Options) -> Cloud:
    """The cloud with its attributes other than colours rounded to their steps."""
    steps = options.steps
    if missing := [name for name in steps if name not in cloud.attributes]:
        raise ValueError(f"q names {missing[0]!r}, but the cloud's attributes are {list(cloud.attributes)}")
    attributes = cloud.attributes | {name: round_to_step(cloud.attributes[name], step) for name, step in steps.items()}
    return Cloud(cloud.positions, attributes, cloud.metadata, cloud.color_range)


def round_positions(cloud: Cloud, step: float) -> Cloud:
    return Cloud(round_to_step(cloud.positions, step), cloud.attributes, cloud.metadata, cloud.color_range)


def round_to_step(values: np.ndarray, step: float) -> np.ndarray:
    """`values` moved by at most half a step, plus the dtype's own rounding, to a grid anchored at zero."""
    if values.dtype.kind == "b":
        return values
    if values.dtype.kind == "c":
        result = np.empty_like(values)
        result.real, result.imag = round_to_step(values.real, step), round_to_step(values.imag, step)
        return result
    return _round_floats(values, step) if values.dtype.kind == "f" else _round_integers(values, step)


def _round_floats(values: np.ndarray, step: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        grid = step_grid(step)
        multiples = np.rint(values.astype(np.promote_types(values.dtype, np.float64)) * grid.divisor / grid.factor)
        rounded = (multiples * grid.factor / grid.divisor + 0.0).astype(values.dtype)  # adding zero makes -0.0 into 0.0
        # Past 2^52 steps the grid is finer than a double, so rounding could only add noise.
        return np.where(np.isfinite(rounded) & (np.abs(multiples) < 2**52), rounded, values).astype(values.dtype)


def _round_integers(values: np.ndarray, step: float) -> np.ndarray:
    """Integers use the largest whole step whose error is within bounds, and stay put where the dtype ends."""
    limits = np.iinfo(values.dtype)
    whole = min(int(step), limits.max)
    if whole <= 1:
        return values
    below = values % whole
    above = whole - below
    up = (above <= below) & (values <= limits.max - above)
    down = (below < above) & (values >= limits.min + below)
    return np.where(up, values + above, np.where(down, values - below, values)).astype(values.dtype)
