"""What an overview costs and saves, and what commands use on a large file.

    python -m benchmarks.overviews TILE [POINTS [EFFORT]]

The start of a file is laid side by side into one large cloud. Times are CPU time: on one thread,
except for the commands, which are whole processes.
"""

from __future__ import annotations

import contextlib
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import pcac_plugin as pcac
from benchmarks import usage
from benchmarks.surveys import BATCH_POINTS, tiles
from pcac_plugin import formats
from pcac_plugin.coders.chunk import ChunkEncoder
from pcac_plugin.pipeline import overviews, sampling
from pcac_plugin.pipeline.overviews import OverviewMaker


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


@contextlib.contextmanager
def overview_times() -> Iterator[list[float]]:
    """The times of the calls that make the overview. The difference of two whole writes would drown in noise."""
    spent: list[float] = []

    def counted(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            seconds, result = timed(lambda: function(*arguments))
            spent.append(seconds)
            return result

        return call

    with contextlib.ExitStack() as stack:
        for owner, name in [
            (OverviewMaker, "add"),
            (OverviewMaker, "payloads"),
            (ChunkEncoder, "sample"),
            (sampling, "every"),
        ]:
            stack.enter_context(mock.patch.object(owner, name, counted(getattr(owner, name))))
        yield spent


def print_commands(path: Path, bare: Path) -> None:
    """`bare` holds the same cloud without an overview."""
    low, high = np.array(pcac.info(path).bounds)
    box = ",".join(map(str, [*(low + 0.45 * (high - low))[:2], *(low + 0.55 * (high - low))[:2]]))
    commands = {
        "info": ["info", path],
        "view": ["view", path, "--png", path.with_suffix(".png")],
        "clip of 1% to LAZ": ["decode", path, path.with_suffix(".laz"), f"--bounds={box}"],
        "decode to COPC": ["decode", path, path.with_suffix(".copc.laz")],
        "compare --check": ["compare", path, bare, "--check"],
        "overviews": ["overviews", bare],
    }
    for name, arguments in commands.items():
        used = usage.of_pcac(*arguments)
        print(f"{name}: {used.cpu_seconds:.1f} s, {used.peak_bytes / 1e6:.0f} MB", flush=True)


def main(source: str, count: int, effort: str) -> None:
    tile = next(formats.read_batches(source, BATCH_POINTS))
    pcac.decode(pcac.encode(tile, effort=effort))  # loads the kernels
    with tempfile.TemporaryDirectory() as folder:
        path, bare = Path(folder, "cloud.pcac"), Path(folder, "bare.pcac")

        def write(target: Path = path) -> None:
            with pcac.open(target, "w", effort=effort, threads=1) as writer:
                for batch in tiles(tile, count):
                    writer.write(batch)

        def read(max_points: int) -> int:
            with pcac.open(path, threads=1) as reader:
                return len(reader.read(max_points=max_points))

        with overview_times() as spent:
            writing, _ = timed(write)
        with pcac.open(path, threads=1) as reader:
            (whole, _), info = timed(lambda: sum(map(len, reader))), reader.info
            print(f"{info.count:,} points at {effort}: written in {writing:.1f} s, read in {whole:.1f} s")
            size_share = info.overview_bytes / (info.size_bytes - info.overview_bytes)
            time_share = sum(spent) / (writing - sum(spent))
            print(f"overview: {reader.overview_points:,} points, {size_share:.2%} in size, {time_share:.1%} in time")
        for max_points in dict.fromkeys([info.count // 100, info.count // 200]):
            seconds, found = min(timed(lambda: read(max_points)) for _ in range(3))  # noqa: B023
            print(f"max_points={max_points:,}: {found:,} points in {seconds:.3f} s, {seconds / whole:.1%} of a read")
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB", flush=True)
        with mock.patch.object(overviews, "LEAST_POINTS", count + 1):
            write(bare)
        print_commands(path, bare)


if __name__ == "__main__":
    source, *rest = sys.argv[1:]
    main(source, int(rest[0]) if rest else 10_000_000, rest[1] if rest[1:] else "default")
