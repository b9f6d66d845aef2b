"""Time and memory for clouds larger than memory, tiled from the LAS and LAZ files of a folder.

    python -m benchmarks.scale FOLDER --points 10000000 100000000 [--any-order] [--frames FRAME.ply ...]

Each conversion runs in a new process on two threads. Its peak memory is the whole process's, and its time leaves out
start-up and loading the kernels. The LAS file that comes back is checked against the one that went in. The scratch
folder needs about 75 bytes a point, and 130 with --any-order.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import laspy
import numpy as np

import pcac_plugin as pcac
from benchmarks import usage
from benchmarks.scores import print_table
from pcac_plugin.container import limits
from pcac_plugin.pipeline import chunking

THREADS = 2
LEAST_TILE_POINTS = 100_000
SCALE = 0.01
BOXES, BOX_SHARE = 5, 0.01
TRILLION = 10**12

_CONVERT = """
import json, pathlib, sys, pcac_plugin as pcac
small, source, target, options = *map(pathlib.Path, sys.argv[1:4]), json.loads(sys.argv[4])
pcac.convert(small.with_suffix(source.suffix), target, **options)
target.with_suffix(".seconds").write_text(str(pcac.convert(source, target, **options).seconds))
"""


class Run(NamedTuple):
    seconds: float
    peak_bytes: float


class Figures(NamedTuple):
    points: int
    size_bytes: int
    encode: Run
    decode: Run
    read_seconds: float  # of every batch
    box_seconds: list[float]
    info_seconds: float


def load_tiles(folder: Path) -> list[np.ndarray]:
    """The larger files' records in one point format, with their integer coordinates moved to start at zero."""
    files = (laspy.read(path) for path in sorted(folder.glob("*.la[sz]")))
    tiles = []
    for file in (file for file in files if len(file) >= LEAST_TILE_POINTS):
        tile = laspy.PackedPointRecord.from_point_record(file.points, laspy.PointFormat(7)).array
        for axis in "XYZ":
            tile[axis] -= tile[axis].min()
        tiles.append(tile)
    return tiles


def tiled(tiles: list[np.ndarray], points: int) -> Iterator[np.ndarray]:
    """Copies of the tiles in turn, on a square grid, to make up `points`."""
    pitch = max(int(tile[axis].max()) for tile in tiles for axis in "XY") + 1
    across = math.ceil(math.sqrt(points * len(tiles) / sum(map(len, tiles))))
    for number, tile in enumerate(itertools.cycle(tiles)):
        if points <= 0:
            return
        copy = tile[:points].copy()
        copy["X"] += number % across * pitch
        copy["Y"] += number // across * pitch
        points -= len(copy)
        yield copy


def write_survey(path: Path, tiles: list[np.ndarray], points: int) -> np.ndarray:
    """Returns a sample of the points' x and y."""
    header, sample = laspy.LasHeader(point_format=7), []
    header.scales, header.offsets = np.full(3, SCALE), np.zeros(3)
    with laspy.open(path, "w", header=header) as file:
        for records in tiled(tiles, points):
            file.write_points(laspy.PackedPointRecord(records, header.point_format))
            sample.append(np.column_stack([records["X"][::499], records["Y"][::499]]) * SCALE)
    return np.concatenate(sample)


def fingerprint(path: Path, keep_order: bool) -> int:
    """A sum of the hashes of the records, each weighted by its index if order counts."""
    total = start = 0
    with laspy.open(path) as file:
        for batch in file.chunk_iterator(1 << 16):
            words = batch.array.view(np.uint32).reshape(len(batch), -1)
            hashes = words @ np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
            hashes = (hashes ^ hashes >> 29) * (
                2 * np.arange(start, start + len(batch), dtype=np.uint64) * keep_order + 1
            )
            total, start = total + int(hashes.sum()), start + len(batch)
    return total % 2**64


def boxes(sample: np.ndarray) -> Iterator[tuple[list[float], list[float]]]:
    """Squares around random points, each holding BOX_SHARE of the cloud."""
    for centre in np.random.default_rng(0).choice(sample, BOXES):
        half = np.quantile(np.abs(sample - centre).max(axis=1), BOX_SHARE)
        yield [*(centre - half), -np.inf], [*(centre + half), np.inf]


def convert(source: Path, target: Path, **options: object) -> Run:
    used = usage.of_python("-c", _CONVERT, source.with_stem("small"), source, target, json.dumps(options))
    return Run(float(target.with_suffix(".seconds").read_text()), used.peak_bytes)


def read_every_batch(path: Path) -> None:
    with pcac.open(path, threads=THREADS) as reader:
        assert sum(map(len, reader)) == len(reader)


def measure(scratch: Path, tiles: list[np.ndarray], points: int, keep_order: bool) -> Figures:
    source, packed, back = scratch / "survey.las", scratch / "survey.pcac", scratch / "back.las"
    sample = write_survey(source, tiles, points)
    encode = convert(source, packed, threads=THREADS, keep_order=keep_order)
    decode = convert(packed, back, threads=THREADS)
    assert fingerprint(back, keep_order) == fingerprint(source, keep_order), "the points did not come back"
    back.unlink()
    whole = usage.seconds_of(lambda: read_every_batch(packed))
    parts = [usage.seconds_of(lambda box=box: pcac.read(packed, bounds=box, threads=THREADS)) for box in boxes(sample)]
    info = usage.seconds_of(lambda: pcac.info(packed))
    return Figures(points, packed.stat().st_size, encode, decode, whole, parts, info)


def print_threads(scratch: Path, figures: Figures, keep_order: bool) -> None:
    """Repeats on one thread the conversions that gave `figures`, whose files are still there."""
    source, packed = scratch / "survey.las", scratch / "survey.pcac"
    two_threads = packed.read_bytes()
    encode = convert(source, packed, threads=1, keep_order=keep_order)
    assert packed.read_bytes() == two_threads, "the bytes depend on the number of threads"
    decode = convert(packed, scratch / "back.las", threads=1)
    runs = ("LAS to .pcac", encode, figures.encode), ("Back to LAS", decode, figures.decode)
    rows = [(name, f"{a.seconds:.1f} s", f"{b.seconds:.1f} s", f"{a.seconds / b.seconds:.2f}") for name, a, b in runs]
    print_table([f"{figures.points:,} points", "1 thread", "2 threads", "Speed-up"], rows)


def print_sizes(results: list[Figures]) -> None:
    def cost(run: Run, points: int) -> str:
        return f"{1e6 * run.seconds / points:.2f} µs a point, {run.peak_bytes / 1e9:.2f} GB"

    cells = {
        "Bytes a point": lambda each: f"{each.size_bytes / each.points:.2f}",
        "LAS to .pcac": lambda each: cost(each.encode, each.points),
        "Back to LAS": lambda each: cost(each.decode, each.points),
        "Read every batch": lambda each: f"{each.read_seconds:.1f} s",
        f"Read {BOX_SHARE:.0%} in a box: mean and worst of {BOXES}": lambda each: (
            f"{np.mean(each.box_seconds) / each.read_seconds:.1%} and "
            f"{max(each.box_seconds) / each.read_seconds:.1%} of that"
        ),
        "`info`": lambda each: f"{1e3 * each.info_seconds:.0f} ms",
    }
    rows = [(name, *map(cell, results)) for name, cell in cells.items()]
    print_table(["Points", *(f"{each.points:,}" for each in results)], rows)


def print_trillion(figures: Figures) -> None:
    files = TRILLION / figures.points
    terabytes = files * figures.size_bytes / 1e12
    encode, decode = (files * run.seconds / 3600 for run in (figures.encode, figures.decode))
    print(
        f"At these rates a trillion points, as {files:,.0f} such files, would take {terabytes:.1f} TB."
        f" One machine with {THREADS} cores would encode them in {encode:,.0f} hours and decode them in"
        f" {decode:,.0f}. Files are independent, so 100 such machines would encode them in {encode / 100:.1f} hours,"
        " if storage keeps up.\n"
    )


def print_chunking(frames: list[Path]) -> None:
    """The size of each frame in its usual chunks, over its size as one chunk past the format's limit."""
    settings = {"Lossless": {}, "q=16": {"q": 16}, "q=64": {"q": 64}}
    rows = []
    for frame in frames:
        cloud = pcac.read(frame)
        usual = [pcac.encode(cloud, keep_order=False, **options) for options in settings.values()]
        with (
            mock.patch.multiple(chunking, CHUNK_POINTS=len(cloud), SPLIT_POINTS=len(cloud) + 1),
            mock.patch.object(limits, "MAX_CHUNK_POINTS", len(cloud)),
        ):
            whole = [pcac.encode(cloud, keep_order=False, **options) for options in settings.values()]
        costs = (f"{len(a) / len(b) - 1:+.2%}" for a, b in zip(usual, whole, strict=True))
        rows.append((frame.stem, pcac.info(usual[0]).chunks, *costs))
    print_table(["Cost of chunking", "Chunks", *settings], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--points", type=int, nargs="*", default=[10**7, 10**8], help="threads are timed on the first")
    parser.add_argument("--any-order", action="store_true")
    parser.add_argument("--frames", type=Path, nargs="*", default=[], help="clouds on which to measure chunking")
    parser.add_argument("--scratch", type=Path, help="where the files go, if not in the system's temporary folder")
    arguments = parser.parse_args()
    if arguments.frames:
        print_chunking(arguments.frames)
    if not arguments.points:
        return
    if not (tiles := load_tiles(arguments.folder)):
        parser.error(f"{arguments.folder} has no LAS or LAZ file of {LEAST_TILE_POINTS:,} points")
    keep_order, results = not arguments.any_order, []
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name:
        scratch = Path(name)
        write_survey(scratch / "small.las", [tile[:20_000] for tile in tiles], 20_000 * len(tiles))
        pcac.convert(scratch / "small.las", scratch / "small.pcac", keep_order=keep_order)
        read_every_batch(scratch / "small.pcac")
        for points in arguments.points:
            results.append(measure(scratch, tiles, points, keep_order))
            if len(results) == 1:
                print_threads(scratch, results[0], keep_order)
    print_sizes(results)
    print_trillion(max(results))


if __name__ == "__main__":
    main()
