"""Time to write and read each of the other formats: `python -m benchmarks.format_speed [POINTS ...]`."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud


def cases(count: int) -> Iterator[tuple[str, str, Cloud]]:
    """Random coloured points on a millimetre grid, in each format and encoding."""
    rng = np.random.default_rng(0)
    positions = rng.integers(0, 100_000, (count, 3)) / 1000
    floats, colors = positions.astype(np.float32), {"colors": rng.integers(0, 256, (count, 3), np.uint8)}
    sides = rng.integers(3, 5, count, np.uint8)
    faces = {
        "triangles": rng.integers(0, count, (count, 3), np.int32),
        "mixed polygons": {"counts": sides, "values": rng.integers(0, count, sides.sum(), np.int32)},
    }
    for label, encoding in [("binary", "binary_little_endian"), ("ASCII", "ascii")]:
        facts = {"ply": {"encoding": encoding}}
        yield f"PLY, {label}", ".ply", Cloud(floats, colors, facts)
        for kind, indices in faces.items():
            elements = {"elements": {"face": {"vertex_indices": indices}}}
            yield f"PLY, {label}, with as many {kind}", ".ply", Cloud(floats, colors, facts | elements)
    for encoding in ("binary", "binary_compressed", "ascii"):
        yield f"PCD, {encoding}", ".pcd", Cloud(floats, colors, {"pcd": {"encoding": encoding}})
    yield "PCD, binary, float64 positions", ".pcd", Cloud(positions, colors)
    for suffix in (".las", ".laz", ".csv", ".xyz", ".npy", ".npz"):
        yield suffix[1:].upper(), suffix, Cloud(positions, colors)
    yield "XYZ, 17 digits", ".xyz", Cloud(positions / 7, colors)
    yield "Sweep", ".bin", Cloud(floats)


def measure(path: Path, cloud: Cloud) -> tuple[float, float]:
    """CPU seconds to write and to read."""
    start = time.process_time()
    with path.open("wb") as file:
        formats.write(file, path.suffix, cloud)
    middle = time.process_time()
    formats.read(path)
    end = time.process_time()
    path.unlink()
    return middle - start, end - middle


def main(counts: list[int]) -> None:
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in [100, *counts]:  # the first round loads the libraries
            for name, suffix, cloud in cases(count):
                write, read = measure(Path(folder, f"cloud{suffix}"), cloud)
                rows.setdefault(name, []).append(f"{write / count * 1e9:.0f} / {read / count * 1e9:.0f}")
    print("| Write / read, ns a point |", " | ".join(f"{count:,} points" for count in counts), "|")
    print("|---|" + "--:|" * len(counts))
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells[1:]), "|")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:] if word.isdecimal()] or [100_000, 1_000_000])
