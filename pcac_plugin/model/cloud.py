"""The value that every reader returns and every writer takes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcac_plugin.model.options import check_color_range
from pcac_plugin.model.selection import select_metadata, without_elements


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
        check_color_range(self.color_range)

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
        peak = float(np.max(colors.real, initial=0))
        if not np.isfinite(peak):
            peak = float(np.max(colors.real, initial=0, where=np.isfinite(colors)))
        if colors.dtype.kind in "iu":
            return 255 if peak <= 255 else 65535
        return 1 if peak < 2 else 255 if peak < 512 else 65535  # processed float colours overshoot a little

    def take(self, selection: ArrayLike | slice) -> Cloud:
        """The points that a mask, a slice or an array of indices picks, in that order.

        A mesh's faces are renumbered, and those that lose a corner are left out. The result is no organised grid.
        """
        indices = np.arange(len(self))[selection if isinstance(selection, slice) else _as_index(selection)]
        taken = rows(self, indices)
        taken.metadata = select_metadata(self.metadata, indices, len(self))
        if "colors" in self.attributes:
            taken.color_range = self.full_color()  # a dark part must not be taken for a smaller range
        return taken


def arrays_of(cloud: Cloud) -> list[np.ndarray]:
    """Positions, then the attributes in order."""
    return [cloud.positions, *cloud.attributes.values()]


def from_arrays(arrays: Sequence[np.ndarray], names: Iterable[str]) -> Cloud:
    """The inverse of `arrays_of`, given the attributes' names."""
    return Cloud(arrays[0], dict(zip(names, arrays[1:], strict=True)))


def rows(cloud: Cloud, which: np.ndarray | slice) -> Cloud:
    """Some points, without metadata: views for a slice, copies for an array of indices."""
    picked = [array[which] if isinstance(which, slice) else array.take(which, axis=0) for array in arrays_of(cloud)]
    return from_arrays(picked, cloud.attributes)


def concatenate(clouds: Sequence[Cloud]) -> Cloud:
    """The points of clouds that have the same fields, without metadata. One cloud is not copied."""
    columns = zip(*map(arrays_of, clouds), strict=True)
    joined = [np.concatenate(pieces, dtype=pieces[0].dtype) if pieces[1:] else pieces[0] for pieces in columns]
    return from_arrays(joined, clouds[0].attributes)


def without(cloud: Cloud, names: Collection[str]) -> Cloud:
    """The cloud less the attributes, metadata entries and elements with these names."""
    attributes = {name: values for name, values in cloud.attributes.items() if name not in names}
    metadata = {key: value for key, value in cloud.metadata.items() if key not in names}
    return Cloud(cloud.positions, attributes, without_elements(metadata, names), cloud.color_range)


def as_names(names: Iterable[str]) -> list[str]:
    """A user's names, of which one alone need not be in a list."""
    return [names] if isinstance(names, str) else list(names)


def _as_index(selection: ArrayLike) -> np.ndarray:
    index = np.asarray(selection)
    if index.ndim != 1:
        raise ValueError(f"take needs a slice, a mask or a list of indices, not an array of shape {index.shape}")
    return index if index.size else index.astype(np.intp)
