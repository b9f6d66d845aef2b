"""What a writer is given: the points, and the account of what its format cannot hold."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pcac_plugin.formats import viewpoint
from pcac_plugin.formats.store import BatchStore
from pcac_plugin.model.cloud import Cloud, arrays_of, as_names, check_droppable
from pcac_plugin.model.colors import ColorCensus, guess_range, white_level
from pcac_plugin.model.errors import DataLossError
from pcac_plugin.runtime.properties import cached_property

ALL = "all"
ROUNDING = "rounding"

# `drop` takes these for any cloud: the kinds of loss, and usual names, so that one list serves a folder of mixed files.
_KINDS_OF_LOSS = (ALL, ROUNDING, "non-finite", "too-far", "metadata", "waveforms", "gps_time_type", "gps_time_offset")
DROP_NAMES = (*_KINDS_OF_LOSS, "crs", "face", "grid", "viewpoint", "colors", "normals", "alpha")

_MAX_NAMES_TO_REPEAT = 4  # past this, an error suggests "all" and stays short


class WriteJob:
    """One cloud on its way to a file.

    A writer plans from `first`, or from `preview()` where it must see every value. It calls `lose` for each thing that
    will not fit, and then loops over `batches()`, which raises one DataLossError that names them all.
    """

    def __init__(self, suffix: str, batches: Iterable[Cloud], count: int | None, drop: Iterable[str]) -> None:
        self.suffix = suffix
        self.drop = set(as_names(drop))
        self._refused: dict[str, str] = {}
        self._store = BatchStore()
        given = iter(batches)
        if (first := next(given, None)) is None:
            raise ValueError("there must be at least one batch")
        self._given_first = first
        self._loss_names = set(DROP_NAMES)
        self.first = self._prepared(first)
        self._stated_range = self.first.color_range
        self._rest = map(self._like_first, map(self._prepared, given))
        self.count = sum(map(len, self.preview())) if count is None else count
        self.is_whole = len(first) == self.count
        self.full_color = self._stated_range or self._guessed_range()
        if "colors" in self.first.attributes:
            self.first.color_range = self.full_color

    def close(self) -> None:
        self._store.close()

    @cached_property
    def white(self) -> int:
        """The colours' value for white, which is below `full_color` if they are 8-bit ones times 256."""
        white = white_level(self.first.attributes["colors"], self.full_color)
        others = (white_level(batch.attributes["colors"], self.full_color) for batch in self.preview())
        return white if white == self.full_color or all(other == white for other in others) else self.full_color

    def is_range_evident(self) -> bool:
        """Whether a reader would guess the colours' range from the values. Dark ones suggest a smaller range."""
        colors = self.first.attributes.get("colors")
        return colors is None or guess_range(colors) == self.full_color or self._guessed_range() == self.full_color

    def facts(self, name: str) -> dict[str, Any]:
        """One of the dictionaries in the metadata, such as the header facts that a reader kept."""
        facts = self.first.metadata.get(name)
        return facts if isinstance(facts, dict) else {}

    def allows(self, name: str) -> bool:
        self._loss_names.add(name)
        return name in self.drop or ALL in self.drop

    def lose(self, name: str, what: str) -> None:
        if not self.allows(name):
            known = self._refused.setdefault(name, what)
            self._refused[name] = known if what in known else f"{known} or {what}"

    def settle(self) -> None:
        """Raise if anything has been lost without leave."""
        if self._refused:
            names, things = list(self._refused), list(self._refused.values())
            remedy = names if len(names) <= _MAX_NAMES_TO_REPEAT else ALL
            raise DataLossError(
                f"{self.suffix} cannot hold {', '.join(things)}. To write it anyway, pass drop={remedy!r}"
            )

    def preview(self) -> Iterator[Cloud]:
        """Every batch, ahead of `batches()` and as often as needed. Large clouds wait in a temporary file meanwhile."""
        yield self.first
        yield from map(self._with_arrays, self._store)
        for batch in self._rest:
            self._store.append(arrays_of(batch))
            yield batch

    def batches(self) -> Iterator[Cloud]:
        """Every batch, once. Losses that the writer meets in one are raised before the next."""
        check_droppable(self._given_first, sorted(self.drop), also=self._loss_names)
        written = 0
        for batch in itertools.chain([self.first], map(self._with_arrays, self._store), self._rest):
            yield batch
            self.settle()
            written += len(batch)
        if written != self.count:
            raise ValueError(f"{self.count:,} points were announced, but {written:,} came")

    def cast(self, values: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
        """`values` as `dtype`. Any change counts as rounding."""
        if (exact := exactly(values, dtype)) is not None:
            return exact
        self.lose(ROUNDING, f"{name!r} without rounding it to {dtype.name}")
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                return values.astype(dtype)
        if (rounded := exactly(np.rint(values), dtype)) is None:
            raise DataLossError(f"{name!r} does not fit {dtype.name} in {self.suffix}; pass drop=[{name!r}]")
        return rounded

    def _guessed_range(self) -> int:
        colors = self.first.attributes.get("colors")
        if colors is None or colors.dtype == np.uint8:
            return 255
        census = ColorCensus()
        for batch in self.preview():
            census.add(batch.attributes["colors"])
        return census.color_range()

    def _with_arrays(self, arrays: Sequence[np.ndarray]) -> Cloud:
        attributes = dict(zip(self.first.attributes, arrays[1:], strict=True))
        return Cloud(arrays[0], attributes, self.first.metadata, self.first.color_range)

    def _like_first(self, batch: Cloud) -> Cloud:
        """A later batch, with its attributes in the first one's order. One header must describe both."""
        if _signature(batch) != _signature(self.first):
            raise ValueError(f"batches must have the same attributes and types, but {batch} follows {self.first}")
        if self._stated_range is not None and batch.color_range not in (None, self._stated_range):
            raise ValueError(f"batches must have one color_range, but {batch.color_range} follows {self._stated_range}")
        elements = batch.metadata.get("elements")
        for name, table in elements.items() if isinstance(elements, Mapping) else ():
            if name not in self.drop and not _is_same(table, self.facts("elements").get(name)):
                raise DataLossError(f"a later batch has another element {name!r}; join them, or pass drop=[{name!r}]")
        return self._with_arrays([batch.positions, *(batch.attributes[name] for name in self.first.attributes)])

    def _prepared(self, cloud: Cloud) -> Cloud:
        """The batch without what was dropped by name, and with splat scales as files hold them."""
        cloud.validate()
        attributes = {name: values for name, values in cloud.attributes.items() if name not in self.drop}
        for name in [name for name, values in attributes.items() if values.dtype.kind == "c"]:
            self.lose(name, f"the complex attribute {name!r}")
            del attributes[name]
        if cloud.metadata.get("splat_scale") == "linear" and "scale" in attributes:
            with np.errstate(all="ignore"):
                attributes["scale"] = np.log(attributes["scale"])
        metadata = cloud.metadata
        if self.suffix != ".ply" and "camera" not in self.drop:
            metadata = viewpoint.without_camera(metadata)
        self._loss_names |= metadata.keys()
        metadata = {key: value for key, value in metadata.items() if key not in self.drop}
        return Cloud(cloud.positions, attributes, metadata, cloud.color_range)


def exactly(values: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    """`values` as `dtype`, or None if that would change any."""
    if values.dtype == dtype:
        return values
    if not _is_in_range(values, dtype):
        return None
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
        if not _is_in_range(result, values.dtype):
            return None
        same = result.astype(values.dtype) == values
        if dtype.kind == "f":
            same |= np.isnan(values)
    return result if same.all() else None


def _is_in_range(values: np.ndarray, dtype: np.dtype) -> bool:
    """Whether a cast is defined. Past an integer type's range, its result depends on the processor."""
    if dtype.kind not in "iu" or not values.size or np.can_cast(values.dtype, dtype):
        return True
    return np.iinfo(dtype).min <= values.min().item() and values.max().item() <= np.iinfo(dtype).max  # NaN fails


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if one is other:
        return True
    one, other = np.asarray(one), np.asarray(other)
    return (one.dtype, one.shape) == (other.dtype, other.shape) and one.tobytes() == other.tobytes()


def _signature(cloud: Cloud) -> tuple:
    return cloud.positions.dtype, {name: (values.dtype, values.shape[1:]) for name, values in cloud.attributes.items()}
