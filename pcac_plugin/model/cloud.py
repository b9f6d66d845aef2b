"""The value that every reader returns and every writer takes."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pcac_plugin.model import crs
from pcac_plugin.model.colors import Brightness, guess_range, range_still_holds
from pcac_plugin.model.embedding import is_embedding, tied_to, untied
from pcac_plugin.model.options import check_color_range
from pcac_plugin.model.selection import select_metadata, without_elements

if TYPE_CHECKING:
    import pyproj

_FEW_COLUMNS = 8  # NumPy copies fewer than this several times as fast one by one


class Cloud:
    """Points, their attributes and facts about the whole.

    positions: (N, 3) integers or floats, in real coordinates.
    attributes: arrays of shape (N, ...) and any numeric or bool dtype. "colors" is RGB, "normals" is XYZ.
    metadata: None, bool, int, float, str, bytes, arrays, and lists, tuples and dicts of these.
    color_range: the value of full brightness (1, 255, 65535 and the like), or None to guess it from the colours.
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
        self._color_range: int | None = None
        self._brightness: Brightness | None = None
        self.validate()
        check_color_range(color_range)
        self.color_range = color_range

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
        check_color_range(self._color_range)

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"Cloud({len(self):,} points, {self.positions.dtype}, attributes={list(self.attributes)})"

    @property
    def color_range(self) -> int | None:
        """The stated value of full brightness. It lapses to None once the colours are put on another scale."""
        colors = self.attributes.get("colors")
        if self._color_range is None or self._brightness is None or colors is None:
            return self._color_range
        return self._color_range if range_still_holds(self._color_range, self._brightness, np.asarray(colors)) else None

    @color_range.setter
    def color_range(self, value: int | None) -> None:
        colors = self.attributes.get("colors")
        self._color_range = value
        self._brightness = None if value is None or colors is None else Brightness.of(np.asarray(colors))

    @property
    def crs(self) -> pyproj.CRS | None:
        """The coordinate system, from whatever source. Set it to anything that pyproj takes, or None."""
        return crs.parse(self.metadata)

    @crs.setter
    def crs(self, value: Any) -> None:
        self.metadata["crs"] = value

    def full_color(self) -> int:
        """The value of full brightness: `color_range` if there is one, else a guess from the colours."""
        return self.color_range or (guess_range(self.attributes["colors"]) if "colors" in self.attributes else 255)

    def to_array(self, *fields: str, dtype: DTypeLike | None = None) -> np.ndarray:
        """One (N, k) array of the named fields side by side: "positions", "x", "y", "z" and attributes.

        With no names it holds the positions and every attribute. With no `dtype`, it has one that changes no value.
        """
        known = dict(zip("xyz", self.positions.T, strict=True)) | self.attributes | {"positions": self.positions}
        if missing := [name for name in fields if name not in known]:
            raise ValueError(f"the cloud has no field {missing[0]!r}; it has {list(known)}")
        arrays = [known[name] for name in fields] if fields else arrays_of(self)
        tables = [array.reshape(len(self), math.prod(array.shape[1:])) for array in arrays]
        if sum(table.shape[1] for table in tables) in range(2, _FEW_COLUMNS):
            tables = [column[:, None] for table in tables for column in table.T]
        joined = np.concatenate(tables, axis=1, dtype=dtype, casting="unsafe")
        if dtype is None and joined.dtype.kind in "fc" and any(map(_has_huge_integers, arrays)):
            raise ValueError(f"{joined.dtype} would round integers past 2^53; leave their field out, or pass dtype=")
        return joined

    def take(self, selection: ArrayLike | slice) -> Cloud:
        """The points that a mask, a slice or an array of indices picks, in that order.

        A mesh's faces are renumbered, and those that lose a corner are left out. The result is no organised grid.
        """
        indices = np.arange(len(self))[selection if isinstance(selection, slice) else _as_index(selection)]
        taken = rows(self, indices)
        taken.metadata = select_metadata(true_metadata(self), indices, len(self))
        tie_embedding(taken)
        if "colors" in self.attributes:
            taken.color_range = self.full_color()  # a dark part must not be taken for a smaller range
        return taken


def copy_points(cloud: Cloud) -> Cloud:
    """Copies of the arrays, without the metadata."""
    return from_arrays([array.copy() for array in arrays_of(cloud)], cloud.attributes)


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
    metadata = crs.removed(metadata) if "crs" in names else metadata
    return Cloud(cloud.positions, attributes, without_elements(metadata, names), cloud.color_range)


def check_droppable(cloud: Cloud, names: Iterable[str], also: Collection[str] = ()) -> None:
    """Raise ValueError for a name in a user's `drop` that is nothing of the cloud's, nor one of `also`."""
    elements = cloud.metadata.get("elements")
    known = [*cloud.attributes, *cloud.metadata, *(elements if isinstance(elements, Mapping) else ())]
    known += ["crs"] if "crs" not in known and crs.of(cloud.metadata) is not None else []
    if unknown := [name for name in names if name not in known and name not in also]:
        raise ValueError(f"there is no {unknown[0]!r} to drop; the cloud has {', '.join(map(str, known)) or 'nothing'}")


def tie_embedding(cloud: Cloud, count: int | None = None) -> None:
    """Mark the embedding in the cloud's metadata, if there is one, as that of its points. See `tied_to`."""
    if is_embedding(embedding := cloud.metadata.get("embedding")):
        cloud.metadata["embedding"] = tied_to(embedding, cloud.positions, count)


def true_metadata(cloud: Cloud) -> dict[str, Any]:
    """The cloud's metadata, less an embedding whose points have since been moved, added to or removed."""
    return untied(cloud.metadata, cloud.positions)


def as_names(names: Iterable[str]) -> list[str]:
    """A user's names, of which one alone need not be in a list."""
    return [names] if isinstance(names, str) else list(names)


def _has_huge_integers(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu" and max(array.max(initial=0).item(), -array.min(initial=0).item()) > 2**53


def _as_index(selection: ArrayLike) -> np.ndarray:
    index = np.asarray(selection)
    if index.ndim != 1:
        raise ValueError(f"take needs a slice, a mask or a list of indices, not an array of shape {index.shape}")
    return index if index.size else index.astype(np.intp)
