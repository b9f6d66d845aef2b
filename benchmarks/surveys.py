"""Time and memory to write LAS, LAZ, COPC and E57 in batches: `python -m benchmarks.surveys [POINTS ...]`."""

from __future__ import annotations

import math
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.generated import survey
from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud

BATCH_POINTS = 250_000
SUFFIXES = (".las", ".laz", ".copc.laz", ".e57")


def tiles(tile: Cloud, count: int) -> Iterator[Cloud]:
    """Copies of a cloud, side by side in a square, flown one after another."""
    size, side = np.ceil(np.ptp(tile.positions, axis=0)), math.isqrt(count // len(tile) - 1) + 1
    for at in range(count // len(tile)):
        attributes = {
            name: values + 2 * at if name == "gps_time" else values for name, values in tile.attributes.items()
        }
        yield Cloud(tile.positions + size * [at % side, at // side, 0], attributes, tile.metadata, tile.color_range)


def measure(suffix: str, count: int) -> str:
    """A table's cell: CPU time a point, peak memory and bytes a point."""
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "tile.las")).open("wb") as file:
            formats.write(file, ".las", survey(min(count, BATCH_POINTS)))
        tile = formats.read(path)
        with (path := Path(folder, f"cloud{suffix}")).open("wb") as file:
            formats.write(file, suffix, tile.take(slice(9)))  # loads the libraries
        start = time.process_time()
        with path.open("wb") as file:
            formats.write_batches(file, suffix, tiles(tile, count), count)
        nanoseconds, size_bytes = (time.process_time() - start) * 1e9, path.stat().st_size
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return f"{nanoseconds / count:.0f} ns, {peak_megabytes:.0f} MB, {size_bytes / count:.1f} B"


def main(counts: list[int]) -> None:
    print("| Time a point, peak memory, size a point |", " | ".join(f"{count:,} points" for count in counts), "|")
    print("|---|" + "--:|" * len(counts))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for suffix in SUFFIXES:
            print(f"| `{suffix}` |", " | ".join(pool.apply(measure, (suffix, count)) for count in counts), "|")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [250_000, 10_000_000])
