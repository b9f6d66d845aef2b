"""All the rows of a table, put aside until every column's type is known, so that no type depends on the batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from pcac_plugin.formats.numbers import EXACT_INTEGERS
from pcac_plugin.formats.store import BatchStore, rebatched
from pcac_plugin.formats.text.rows import ParsedRows

_SAMPLE_STEP = 64  # past the first block, one row in this many helps to tell what the columns are


class NumberTable:
    """Parsed rows, and for each column what its values have in common."""

    def __init__(self, width: int, store: BatchStore) -> None:
        self.count = 0
        self.lows: list[float] = [np.inf] * width
        self.highs: list[float] = [-np.inf] * width
        self.is_whole = np.ones(width, bool)  # apart from the gaps
        self.has_gaps = np.zeros(width, bool)
        self._store = store
        self._sample = [np.empty((width, 0))]

    def add(self, rows: ParsedRows) -> None:
        columns = np.ascontiguousarray(rows.table.T)
        gaps = np.isnan(columns)
        self.has_gaps |= gaps.any(axis=1)
        self.is_whole &= ((np.floor(columns) == columns) | gaps).all(axis=1)
        for at, column in enumerate(columns):
            values = rows.long_integers.get(at, column)[~gaps[at]]
            if len(values):
                low, high = values.min().item(), values.max().item()
                self.lows[at], self.highs[at] = min(self.lows[at], low), max(self.highs[at], high)
                self.is_whole[at] &= at in rows.long_integers or max(-low, high) < EXACT_INTEGERS
        self._sample.append(columns[:, :: _SAMPLE_STEP if self.count else 1].copy())
        self._store.append([columns, np.array(list(rows.long_integers), int), *rows.long_integers.values()])
        self.count += len(rows.table)

    def sample(self) -> list[np.ndarray]:
        return list(np.concatenate(self._sample, axis=1))

    def integer_type(self, columns: Sequence[int], codes: Sequence[str]) -> np.dtype | None:
        """The first of these integer types that holds the columns, gaps apart."""
        low, high = min(self.lows[at] for at in columns), max(self.highs[at] for at in columns)
        holding = (np.dtype(code) for code in codes if np.iinfo(code).min <= low and high <= np.iinfo(code).max)
        return next(holding, None) if self.is_whole[list(columns)].all() else None

    def has_long_integers(self, column: int) -> bool:
        return bool(self.is_whole[column]) and max(-self.lows[column], self.highs[column]) >= EXACT_INTEGERS

    def batches(self, sizes: Iterator[int], outputs: Sequence[tuple[int, np.dtype]]) -> Iterator[list[np.ndarray]]:
        """For each batch, each (column, type) of `outputs`. As an integer a gap is 0, and bool marks the gaps."""
        empty = [np.empty(0, dtype) for _, dtype in outputs]
        blocks = ([self._values(block, *output) for output in outputs] for block in self._store)
        return rebatched(itertools.chain([empty], blocks), sizes)

    def _values(self, block: Sequence[np.ndarray], column: int, dtype: np.dtype) -> np.ndarray:
        columns, long_columns, *long_integers = block
        if dtype.kind == "f":
            return columns[column]
        if dtype.kind == "b":
            return np.isnan(columns[column])
        if column in long_columns:
            return long_integers[long_columns.tolist().index(column)].astype(dtype)
        return (np.nan_to_num(columns[column]) if self.has_gaps[column] else columns[column]).astype(dtype)
