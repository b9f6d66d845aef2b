"""A place for batches that must be seen twice: once to settle types and ranges, and once to use them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from pcac_plugin.runtime.lazy import load

MEMORY_BYTES = 1 << 26


class BatchStore(contextlib.ExitStack):
    """Batches, each a list of arrays. Those past `memory_bytes` wait in a temporary file until it is closed."""

    def __init__(self, memory_bytes: float = MEMORY_BYTES) -> None:
        super().__init__()
        self._room = memory_bytes
        self._in_memory: list[Sequence[np.ndarray]] = []
        self._on_disk: list[tuple[int, int]] = []  # where each batch starts, and its number of arrays
        self._file: IO[bytes] | None = None
        self.callback(self._in_memory.clear)

    def append(self, arrays: Sequence[np.ndarray]) -> None:
        self._room -= sum(array.nbytes for array in arrays)
        if self._room >= 0:
            self._in_memory.append(arrays)
            return
        if self._file is None:
            self._file = self.enter_context(load("tempfile").TemporaryFile())
        self._on_disk.append((self._file.seek(0, 2), len(arrays)))
        for array in arrays:
            np.save(self._file, np.ascontiguousarray(array))

    def __len__(self) -> int:
        return len(self._in_memory) + len(self._on_disk)

    def __getitem__(self, index: int) -> Sequence[np.ndarray]:
        if self._file is None or index < len(self._in_memory):
            return self._in_memory[index]
        start, count = self._on_disk[index - len(self._in_memory)]
        self._file.seek(start)
        return [np.load(self._file) for _ in range(count)]

    def __iter__(self) -> Iterator[Sequence[np.ndarray]]:
        return map(self.__getitem__, range(len(self)))


def rebatched(blocks: Iterable[Sequence[np.ndarray]], sizes: Iterable[int]) -> Iterator[list[np.ndarray]]:
    """The rows of `blocks`, of which there is at least one, in batches of these sizes."""
    rest = iter(blocks)
    block, used = next(rest), 0
    for size in sizes:
        arrays, filled = [np.empty((size, *array.shape[1:]), array.dtype) for array in block], 0
        while filled < size:
            while used == len(block[0]):
                block, used = next(rest), 0
            step = min(size - filled, len(block[0]) - used)
            for array, part in zip(arrays, block, strict=True):
                array[filled : filled + step] = part[used : used + step]
            filled, used = filled + step, used + step
        yield arrays
