"""The grids that a field probably lies on, from what is known before its values are looked at."""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.coders.integers.grids import Grid, step_grid
from pcac_plugin.coders.integers.tables import table_shape
from pcac_plugin.container.header import Header
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.splats import SOURCE_FACTS


def grid_hints(header: Header, field: int, cloud: Cloud) -> list[list[Grid]]:
    """For each column of a field of a chunk, the grids to try first; or an empty list."""
    _, dtype, shape = header.fields[field]
    if step := dict(header.steps).get(field):
        return [[step_grid(step)]] * table_shape((len(cloud), *shape), np.dtype(dtype))[1]
    if field:
        return []
    try:
        grid = cloud.metadata.get("position_grid") or cloud.metadata[SOURCE_FACTS]["grid"]
        scale, offset = np.array([grid["scale"], grid["offset"]], np.float64).reshape(2, 3).tolist()
    except (KeyError, TypeError, ValueError, IndexError, OverflowError):  # metadata is the user's, and may be anything
        return []
    sound = all(0 < step < math.inf for step in scale) and all(map(math.isfinite, offset))
    return [[Grid(step, 1.0, start + 0.0)] for step, start in zip(scale, offset, strict=True)] if sound else []
