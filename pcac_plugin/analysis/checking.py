"""Whether a copy holds its original exactly. Both are read in batches, so they may be of any size."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.api.reruns import is_same_metadata
from pcac_plugin.model import crs
from pcac_plugin.model.cloud import Cloud

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: multiplying by it spreads any bit upwards
_HALF = np.uint64(32)


class Verdict(NamedTuple):
    count: int  # type: ignore[assignment]  # the original's points
    difference: str | None = None
    reordered: bool = False


class _Fingerprint:
    """Sums of 64-bit hashes. None depends on the batches' sizes, and only `of_order` on the points' order."""

    def __init__(self, batches: Iterable[Cloud], names: Collection[str] | None = None) -> None:
        self._names = names  # of the fields that count, if not all
        self.count = self.of_points = self.of_order = 0
        self.of_fields: Counter[str] = Counter()
        self.types: dict[str, Any] = {}
        self.metadata: dict[str, Any] = {}
        for batch in batches:
            self._add(batch)

    def _add(self, batch: Cloud) -> None:
        points = np.zeros(len(batch), np.uint64)
        for name, values in sorted({**batch.attributes, "positions": batch.positions}.items()):
            if self._names is not None and name not in self._names:
                continue
            hashes = _row_hashes(values)
            self.types[name] = values.dtype.name, values.shape[1:]
            self.of_fields[name] = _added(self.of_fields[name], hashes)
            points = _mixed(points ^ hashes)
        numbers = np.arange(self.count, self.count + len(batch), dtype=np.uint64)
        self.of_points, self.of_order = _added(self.of_points, points), _added(self.of_order, _mixed(points ^ numbers))
        self.count, self.metadata = self.count + len(batch), batch.metadata


def check_copy(original: Iterable[Cloud], copy: Iterable[Cloud], *, with_metadata: bool) -> Verdict:
    """Compare the bits of every field, in any order of the points, and the coordinate system.

    with_metadata: also compare all other metadata, and allow no further fields, such as those that LAS must have.
    """
    first = _Fingerprint(original)
    second = _Fingerprint(copy, None if with_metadata else first.types)
    if first.count != second.count:
        return Verdict(first.count, f"{second.count:,} points, not {first.count:,}")
    if missing := first.types.keys() - second.types.keys():
        return Verdict(first.count, f"{', '.join(sorted(missing))} missing")
    if names := [name for name in second.types if _summary(first, name) != _summary(second, name)]:
        return Verdict(first.count, f"differences in {', '.join(names)}")
    if first.of_points != second.of_points:
        return Verdict(first.count, "the values belong to other points")
    if not crs.same(first.metadata, second.metadata):
        return Verdict(first.count, "another coordinate system")
    reordered = first.of_order != second.of_order
    old, new = (_comparable(each.metadata, reordered) for each in (second, first))
    return Verdict(
        first.count, "other metadata" if with_metadata and not is_same_metadata(old, new) else None, reordered
    )


def _summary(fingerprint: _Fingerprint, name: str) -> tuple[Any, int]:
    return fingerprint.types.get(name), fingerprint.of_fields[name]


def _comparable(metadata: dict[str, Any], reordered: bool) -> dict[str, Any]:
    """Faces that followed their points have other indices, so only the names of the elements count then."""
    if not reordered:
        return metadata
    return metadata | {"grid": None, "elements": sorted(metadata.get("elements") or ())}


def _row_hashes(values: np.ndarray) -> np.ndarray:
    native = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(
        len(values), math.prod(values.shape[1:])
    )
    hashes = np.zeros(len(values), np.uint64)
    for words in native.view(f"u{math.gcd(values.itemsize, 8)}").T:
        hashes = _mixed(hashes ^ words)
    return hashes


def _mixed(words: np.ndarray) -> np.ndarray:
    for _ in range(2):
        words = (words ^ (words >> _HALF)) * _ODD + _ODD
    return words


def _added(total: int, hashes: np.ndarray) -> int:
    return (total + int(hashes.sum())) % 2**64
