"""The value that every reader returns and every writer takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

COLOR_RANGES = (1, 255, 65535)


class Cloud:
    """Points, their attributes and facts about the whole.

    positions: (N, 3) integers or floats, in real coordinates.
    attributes: arrays of shape (N, ...) and any numeric or bool dtype. "colors" is RGB, "normals" is XYZ.
    metadata: None, bool, int, float, str, bytes, arrays, and lists, tuples and dicts of these.
    color_range: the value of full brightness (1, 255 or 65535), or None to settle it from the colours.
    """

    def __init__(
        self,
        positions: ArrayLike,
        attributes: Mapping[str, ArrayLike] | None = None,
        metadata: Mapping[str, Any] | None = None,
        color_range: int | None = None,
    ) -> None:
        self.positions = np.asarray(positions)
        self.attributes = {name: np.asarray(values) for name, values in (attributes or {}).items()}
        self.metadata = dict(metadata or {})
        self.color_range = color_range
        self.validate()

    def validate(self) -> None:
        """Raise ValueError unless the arrays fit together. Writers call it, as arrays can be reassigned."""
        if self.positions.ndim != 2 or self.positions.shape[1] != 3 or self.positions.dtype.kind not in "iuf":
            raise ValueError(f"positions must be (N, 3) numbers, not {self.positions.shape} {self.positions.dtype}")
        for name, values in self.attributes.items():
            if not isinstance(name, str):
                raise ValueError(f"attribute names must be text, not {name!r}")
            if values.dtype.kind not in "biufc":
                raise ValueError(f"attribute {name!r} must be numeric or bool, not {values.dtype}")
            if values.shape[:1] != (len(self),):
                raise ValueError(f"attribute {name!r} has shape {values.shape}, but there are {len(self)} points")
        if self.color_range not in (None, *COLOR_RANGES):
            raise ValueError(f"color_range must be one of {COLOR_RANGES}, not {self.color_range!r}")

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"Cloud({len(self):,} points, {self.positions.dtype}, attributes={list(self.attributes)})"

    def full_color(self) -> int:
        """The value of full brightness: `color_range` if set, else the least that holds the finite colours."""
        if self.color_range is not None:
            return self.color_range
        colors = self.attributes.get("colors")
        if colors is None or colors.dtype == np.uint8:
            return 255
        peak = float(np.max(colors.real, initial=0, where=np.isfinite(colors)))
        if colors.dtype.kind in "iu":
            return 255 if peak <= 255 else 65535
        return 1 if peak < 2 else 255 if peak < 512 else 65535  # processed float colours overshoot a little
