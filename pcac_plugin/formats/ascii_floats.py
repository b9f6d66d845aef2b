"""Numbers that an ASCII header declares as float32. They are read as doubles, and narrowed only if no digit is lost."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from pcac_plugin.formats import names
from pcac_plugin.formats.store import BatchStore, rebatched

NamedColumns = dict[str, np.ndarray]


class NarrowedRows:
    """All the rows of an ASCII file, put aside until each column's type is known.

    `wide` names the declared columns that stay float64: they have digits that float32 would change, as map coordinates
    do, or share an attribute with one that has.
    """

    def __init__(self, blocks: Iterable[NamedColumns], declared: Collection[str], store: BatchStore) -> None:
        """There must be at least one block, which may be empty."""
        self._store = store
        lossy: set[str] = set()
        for block in blocks:
            self._names = list(block)
            lossy |= {name for name in declared if name not in lossy and not _fits_float32(block[name])}
            store.append(list(block.values()))
        groups = [found.places for found in names.group(self._names) if lossy & found.places.keys()]
        self.wide = [name for places in groups for name in places if name in declared]
        self._narrow = set(declared) - set(self.wide)

    def batches(self, sizes: Iterable[int]) -> Iterator[NamedColumns]:
        blocks = (list(map(self._narrowed, self._names, arrays)) for arrays in self._store)
        return (dict(zip(self._names, arrays, strict=True)) for arrays in rebatched(blocks, sizes))

    def _narrowed(self, name: str, values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32) if name in self._narrow else values


def _fits_float32(values: np.ndarray) -> bool:
    """Whether each value is the nearest float32, rounded to however many digits the text has."""
    values = values[np.isfinite(values)]
    with np.errstate(all="ignore"):
        slack = 4 * np.spacing(np.abs(values))
        errors = np.abs(values.astype(np.float32) - values) - slack
        values, slack, errors = values[errors > 0], slack[errors > 0], errors[errors > 0]
        last_place = 10 ** np.ceil(np.log10(2 * errors))  # the finest that rounding could have made such an error in
        return bool((np.abs(np.rint(values / last_place) * last_place - values) <= slack).all())
