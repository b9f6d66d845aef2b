"""What the way through Open3D costs: an 8-bit PLY read by Open3D and written as .pcac, against the PLY itself.

    python -m benchmarks.open3d_io FOLDER

Times are the least of several runs in a warm process. The direct conversion includes reading the PLY; the other
starts from the cloud that Open3D holds, since Open3D's own PLY reader is no part of the plugin.
"""

from __future__ import annotations

import argparse
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import open3d

import pcac_plugin as pcac
from benchmarks.scores import print_table

MODES = {"exact": {}, "q=16": {"q": 16}}


def measure(ply: Path, target: Path, options: dict, seconds: Callable[[Callable[[], object]], float]) -> list[str]:
    direct_seconds = seconds(lambda: pcac.write(target, pcac.read(ply), **options))
    direct_bytes = target.stat().st_size
    pointcloud = open3d.io.read_point_cloud(ply)
    open3d_seconds = seconds(lambda: open3d.io.write_point_cloud(target, pointcloud, **options))
    return [
        f"{direct_bytes:,}",
        f"{target.stat().st_size / direct_bytes - 1:+.2%}",
        f"{direct_seconds:.2f}",
        f"{open3d_seconds / direct_seconds - 1:+.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="PLY files with positions and 8-bit colours")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="measure processor time, on a busy machine")
    arguments = parser.parse_args()

    def seconds(job: Callable[[], object]) -> float:
        timer = time.process_time if arguments.cpu else time.perf_counter
        return min(timeit.repeat(job, timer=timer, repeat=arguments.runs, number=1))

    pcac.register()
    with tempfile.TemporaryDirectory() as scratch:
        rows = (
            [ply.stem, mode, *measure(ply, Path(scratch, "cloud.pcac"), options, seconds)]
            for ply in sorted(arguments.folder.glob("*.ply"))
            for mode, options in MODES.items()
        )
        heading = ["Cloud", "Mode", "Direct, bytes", "From Open3D", "Direct, s", "From Open3D"]
        print_table(heading, rows, text_columns=2)


if __name__ == "__main__":
    main()
