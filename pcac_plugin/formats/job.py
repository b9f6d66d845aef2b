"""What a writer is given: the points, and the account of what its format cannot hold."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import DataLossError

ALL = "all"
ROUNDING = "rounding"


class Job:
    """One cloud on its way to a file.

    A writer plans from `first`, calls `lose` for each thing that will not fit, and then loops over `batches()`,
    which raises one DataLossError that names them all.
    """

    def __init__(self, suffix: str, batches: Iterable[Cloud], count: int, drop: Iterable[str]) -> None:
        self.suffix = suffix
        self.count = count
        self.drop = {drop} if isinstance(drop, str) else set(drop)
        self._refused: dict[str, str] = {}
        self._rest = map(self._prepared, batches)
        if (first := next(self._rest, None)) is None:
            raise ValueError("there must be at least one batch")
        self.first = first
        self.is_whole = len(first) == count
        self.full_color = first.full_color()

    def facts(self, name: str) -> dict[str, Any]:
        """One of the dictionaries in the metadata, such as the header facts that a reader kept."""
        facts = self.first.metadata.get(name)
        return facts if isinstance(facts, dict) else {}

    def allows(self, name: str) -> bool:
        return name in self.drop or ALL in self.drop

    def lose(self, name: str, what: str) -> None:
        if not self.allows(name):
            known = self._refused.setdefault(name, what)
            self._refused[name] = known if what in known else f"{known} or {what}"

    def settle(self) -> None:
        """Raise if anything has been lost without leave."""
        if self._refused:
            flags = " ".join(f"--drop {shlex.quote(name)}" for name in self._refused)
            raise DataLossError(
                f"{self.suffix} cannot hold {', '.join(self._refused.values())}. "
                f"To write it anyway, pass drop={list(self._refused)} ({flags}, or --drop {ALL})"
            )

    def batches(self) -> Iterator[Cloud]:
        """Every batch. Losses that the writer meets in one are raised before the next."""
        batch: Cloud | None = self.first
        written = 0
        while batch is not None:
            if _signature(batch) != _signature(self.first):
                raise ValueError(f"batches must have the same attributes and types, but {batch} follows {self.first}")
            yield batch
            self.settle()
            written += len(batch)
            batch = next(self._rest, None)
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
            raise DataLossError(f"{name!r} does not fit {dtype.name} in {self.suffix}; pass drop=[{name!r}] (--drop)")
        return rounded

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
        metadata = {key: value for key, value in cloud.metadata.items() if key not in self.drop}
        return Cloud(cloud.positions, attributes, metadata, cloud.color_range)


def exactly(values: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    """`values` as `dtype`, or None if that would change any."""
    if values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
        same = (result == values) & (result.astype(values.dtype) == values)
        if dtype.kind == "f":
            same |= np.isnan(values)
    return result if same.all() else None


def _signature(cloud: Cloud) -> tuple:
    return cloud.positions.dtype, {name: (values.dtype, values.shape[1:]) for name, values in cloud.attributes.items()}
