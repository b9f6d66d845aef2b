"""What a new process costs, and what compiling does: the tables of docs/benchmarks/startup.md.

    python -m benchmarks.startup [--sweep FILE] [--laz FILE [--earlier FOLDER]]

Commands are timed as the best of five runs on 1,000 generated points, or on the sweep given. Compiling is timed once,
with an empty cache.
"""

from __future__ import annotations

import argparse
import compileall
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import pcac_plugin as pcac
from benchmarks import generated, usage
from benchmarks.scores import print_table

POINTS = 1000
PACKAGE = Path(pcac.__file__).parent


def best(measure: Callable[..., usage.Usage], *arguments: object) -> usage.Usage:
    return min(measure(*arguments) for _ in range(5))


def with_an_empty_cache(*commands: Sequence[object], package: Path = PACKAGE) -> usage.Usage:
    """The sum over some runs of the command line, which share a new cache."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache, PYTHONPATH=str(package.parent)),
    ):
        return usage.Usage(*np.sum([usage.of_python("-P", "-m", package.name, *each) for each in commands], axis=0))


def command_rows(folder: Path, sweep: Path | None) -> Iterator[tuple[str, usage.Usage, usage.Usage | None]]:
    """Each job's name, its cost as a process and its cost as a warm call."""
    ply, coded, copy = folder / "in.ply", folder / "x.pcac", folder / "out.ply"
    pcac.write(ply, generated.voxels(POINTS))
    pcac.convert(ply, coded)
    yield "`import pcac_plugin`", best(usage.of_python, "-c", "import pcac_plugin"), None
    yield "`pcac --help`", best(usage.of_pcac, "--help"), None
    yield "`pcac info`", best(usage.of_pcac, "info", coded), None
    if sweep:
        cold = best(with_an_empty_cache, ["encode", sweep, coded, "--force", "--effort", "instant"])
        warm = best(usage.of_call, partial(pcac.convert, sweep, coded, effort="instant"))
        yield "`pcac encode --effort instant`, a sweep, empty cache", cold, warm
    for name, q, flags in (("lossless", None, []), ("lossy", 16, ["-q16"])):
        warm = best(usage.of_call, partial(pcac.convert, ply, coded, q=q))
        yield f"`pcac encode`, {name}", best(usage.of_pcac, "encode", ply, coded, "--force", *flags), warm
        warm = best(usage.of_call, partial(pcac.convert, coded, copy))
        yield f"`pcac decode`, {name}", best(usage.of_pcac, "decode", coded, copy, "--force"), warm


def compiling_rows(folder: Path, laz: Path | None, earlier: Path | None) -> Iterator[tuple[str, usage.Usage]]:
    yield "`pcac warm`", with_an_empty_cache(["warm"])
    yield "`pcac demo`", with_an_empty_cache(["demo", folder / "demo"])
    if laz:
        round_trip = ["encode", laz, folder / "x.pcac", "-f"], ["decode", folder / "x.pcac", folder / "x.laz", "-f"]
        yield "A LAZ to `.pcac` and back", with_an_empty_cache(*round_trip)
        if earlier:
            yield "The same with the earlier release", with_an_empty_cache(*round_trip, package=earlier / PACKAGE.name)


def cells(name: str, used: usage.Usage, decimals: int) -> list[str]:
    return [name, f"{used.seconds:.{decimals}f}", f"{used.cpu_seconds:.{decimals}f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-compiling", action="store_true", help="leave out the runs that compile")
    parser.add_argument("--sweep", type=Path, help="a LiDAR sweep, such as a KITTI .bin file")
    parser.add_argument("--laz", type=Path, help="a LAZ file, for a first round trip")
    parser.add_argument("--earlier", type=Path, help="a checkout of an earlier release, for the same round trip")
    arguments = parser.parse_args()
    compileall.compile_dir(PACKAGE, quiet=1)  # to Python's byte code, as an installer does
    with tempfile.TemporaryDirectory() as folder:
        table = [
            [*cells(name, cold, 2), f"{1000 * warm.seconds:.1f}" if warm else ""]
            for name, cold, warm in command_rows(Path(folder), arguments.sweep)
        ]
        print_table(["Job", "Process, s", "Its processor time, s", "Warm call, ms"], table)
        if not arguments.no_compiling:
            table = [cells(*row, 1) for row in compiling_rows(Path(folder), arguments.laz, arguments.earlier)]
            print_table(["With an empty cache", "Seconds", "Processor time, s"], table)


if __name__ == "__main__":
    main()
