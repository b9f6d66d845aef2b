"""What a new process costs: the import, `--help`, `info`, and each coding command over the same call when warm.

    python -m benchmarks.startup [--sweep FILE]

Times are the best of five runs on 1,000 generated points, or on the sweep given. Compiling is timed once, with an
empty cache.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import pcac_plugin as pcac
from benchmarks import generated, usage
from benchmarks.scores import print_table

POINTS = 1000


def best(measure: Callable[..., usage.Usage], *arguments: object) -> usage.Usage:
    return min(measure(*arguments) for _ in range(5))


def rows(folder: Path, sweep: Path | None, compiling: bool) -> Iterator[tuple[str, usage.Usage, usage.Usage | None]]:
    """Each job's name, its cost as a process and its cost as a warm call."""
    ply, coded, copy = folder / "in.ply", folder / "x.pcac", folder / "out.ply"
    pcac.write(ply, generated.voxels(POINTS))
    pcac.convert(ply, coded)
    yield "`import pcac_plugin`", best(usage.of_python, "-c", "import pcac_plugin"), None
    yield "`pcac --help`", best(usage.of_pcac, "--help"), None
    yield "`pcac info`", best(usage.of_pcac, "info", coded), None
    if sweep:
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "empty")):
            cold = best(usage.of_pcac, "encode", sweep, coded, "--force", "--effort", "instant")
        warm = best(usage.of_call, partial(pcac.convert, sweep, coded, effort="instant"))
        yield "`pcac encode --effort instant`, a sweep, empty cache", cold, warm
    for name, q, flags in (("lossless", None, []), ("lossy", 16, ["-q16"])):
        warm = best(usage.of_call, partial(pcac.convert, ply, coded, q=q))
        yield f"`pcac encode`, {name}", best(usage.of_pcac, "encode", ply, coded, "--force", *flags), warm
        warm = best(usage.of_call, partial(pcac.convert, coded, copy))
        yield f"`pcac decode`, {name}", best(usage.of_pcac, "decode", coded, copy, "--force"), warm
    if compiling:
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "cache")):
            first = usage.of_pcac("demo", folder / "demo")
        yield "`pcac demo`, compiling", first, None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-compiling", action="store_true", help="leave out the run with an empty cache")
    parser.add_argument("--sweep", type=Path, help="a LiDAR sweep, such as a KITTI .bin file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table = [
            [name, f"{cold.seconds:.2f}", f"{cold.cpu_seconds:.2f}", f"{1000 * warm.seconds:.1f}" if warm else ""]
            for name, cold, warm in rows(Path(folder), arguments.sweep, not arguments.no_compiling)
        ]
    print_table(["Job", "Process, s", "Its processor time, s", "Warm call, ms"], table)


if __name__ == "__main__":
    main()
