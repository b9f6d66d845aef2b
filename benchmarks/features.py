"""Every feature's time per byte against a voxel frame, and how its time and memory grow with the cloud.

    python -m benchmarks.features --points 1000 100000 10000000

Bytes are those of the uncompressed arrays, and the effort is the default. A ratio of 1 is the time per byte of the
frame, PLY included, in the slower of lossy and lossless coding. Each job first has its allowance taken off: 5 ms for
a call, 1 s for a process, and two of every three encodes for a search. Growth is from the next smaller size, scaled
to ten times the points. Figures past their targets, 3 for a ratio and 12 for growth, are bold.
"""

from __future__ import annotations

import argparse
import importlib.util
import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pcac_plugin as pcac
from benchmarks import generated, usage
from benchmarks.scores import print_table

CALL_ALLOWANCE, PROCESS_ALLOWANCE, SEARCH_ALLOWANCE = 0.005, 1.0, 3
RATIO_TARGET, GROWTH_TARGET = 3, 12
FRAME_POINTS = 800_000
WARM_UP_POINTS = 5_000
LEAST_BYTES = 4e6  # a smaller peak is lost among the allocator's own


class Job(NamedTuple):
    """One thing to time. The jobs of a feature run in order, so a read finds what the write before it left."""

    name: str
    run: Callable[[], usage.Usage]
    encodes: int = 1
    allowance: float = CALL_ALLOWANCE


class Feature(NamedTuple):
    name: str
    make: Callable[[int], pcac.Cloud]
    jobs: Callable[[pcac.Cloud, Path], Iterator[Job]]


class Timing(NamedTuple):
    job: Job
    points: int
    array_bytes: int
    seconds: float
    peak_bytes: float


def call(name: str, function: Callable[..., object], *arguments: object, **keywords: Any) -> Job:
    return Job(name, partial(usage.of_call, partial(function, *arguments, **keywords)))


def command(name: str, *arguments: object) -> Job:
    return Job(name, partial(usage.of_pcac, name, *arguments), allowance=PROCESS_ALLOWANCE)


def coding(cloud: pcac.Cloud, folder: Path, **options: Any) -> Iterator[Job]:
    searches = "psnr" in options or "bpp" in options
    yield call("write", pcac.write, folder / "x.pcac", cloud, **options)._replace(
        encodes=SEARCH_ALLOWANCE if searches else 1
    )
    yield call("read", pcac.read, folder / "x.pcac")


def converting(cloud: pcac.Cloud, folder: Path, suffix: str, **options: Any) -> Iterator[Job]:
    pcac.write(folder / f"x{suffix}", cloud)
    yield call("to .pcac", pcac.convert, folder / f"x{suffix}", folder / "x.pcac", **options)
    yield call("back", pcac.convert, folder / "x.pcac", folder / f"y{suffix}")


def box_reading(cloud: pcac.Cloud, folder: Path) -> Iterator[Job]:
    pcac.write(folder / "x.pcac", cloud, keep_order=False)
    low, high = np.quantile(cloud.positions, (0.45, 0.55), axis=0)
    yield call("read", pcac.read, folder / "x.pcac", bounds=((*low[:2], -math.inf), (*high[:2], math.inf)))


def comparing(cloud: pcac.Cloud, folder: Path) -> Iterator[Job]:
    other = cloud.take(np.random.default_rng(1).permutation(len(cloud)))
    yield call("reordered", pcac.compare, cloud, other)
    yield call("rounded", pcac.compare, cloud, pcac.Cloud(other.positions.round(3), other.attributes))


def through_open3d(cloud: pcac.Cloud, folder: Path, tensor: bool) -> Iterator[Job]:
    import open3d

    pcac.register()
    io = open3d.t.io if tensor else open3d.io
    yield call("write", io.write_point_cloud, str(folder / "x.pcac"), pcac.to_open3d(cloud, tensor=tensor))
    yield call("read", io.read_point_cloud, str(folder / "x.pcac"))


def through_cli(cloud: pcac.Cloud, folder: Path, suffix: str, flags: Sequence[str] = ()) -> Iterator[Job]:
    source, coded = folder / f"x{suffix}", folder / "x.pcac"
    pcac.write(source, cloud)
    yield command("encode", source, coded, "--force", *flags)
    yield command("decode", coded, folder / f"y{suffix}", "--force")
    if flags:
        yield command("compare", source, folder / f"y{suffix}")


FORMATS = {".ply": generated.scan, ".pcd": generated.scan, ".las": generated.survey, ".laz": generated.survey}
FORMATS |= {".xyzrgb": generated.scan, ".pts": generated.scan, ".csv": generated.survey, ".bin": generated.sweep}
FEATURES = [
    Feature("voxels, any order", generated.voxels, partial(coding, keep_order=False)),
    Feature("voxels, kept order", generated.voxels, coding),
    Feature("voxels, q=16", generated.voxels, partial(coding, q=16)),
    Feature("voxels, psnr=38", generated.voxels, partial(coding, psnr=38)),
    Feature("floats, scan order", generated.scan, coding),
    Feature("floats, random order", generated.shuffled, coding),
    Feature("floats, any order", generated.shuffled, partial(coding, keep_order=False)),
    Feature("floats, precision=0.001", generated.shuffled, partial(coding, precision=0.001, keep_order=False)),
    Feature("floats, q=16", generated.scan, partial(coding, q=16)),
    Feature("floats, bpp=1", generated.scan, partial(coding, bpp=1)),
    Feature("normals", generated.with_normals, coding),
    Feature("splats", generated.splats, coding),
    Feature("survey", generated.survey, coding),
    Feature("survey, q=16, any order", generated.survey, partial(coding, q=16, keep_order=False)),
    Feature("box of 1%", generated.survey, box_reading),
    Feature("compare", generated.scan, comparing),
    *(Feature(f"format {suffix}", make, partial(converting, suffix=suffix)) for suffix, make in FORMATS.items()),
    Feature("Open3D legacy", generated.with_normals, partial(through_open3d, tensor=False)),
    Feature("Open3D tensor", generated.with_normals, partial(through_open3d, tensor=True)),
    Feature("CLI, PLY, q=16", generated.voxels, partial(through_cli, suffix=".ply", flags=["-q16", "--any-order"])),
    Feature("CLI, LAZ", generated.survey, partial(through_cli, suffix=".laz")),
]


def time_jobs(feature: Feature, cloud: pcac.Cloud, cpu: bool) -> list[Timing]:
    """A job of under 50 ms counts with the best of five runs."""
    array_bytes = cloud.positions.nbytes + sum(values.nbytes for values in cloud.attributes.values())
    timings = []
    with tempfile.TemporaryDirectory() as folder:
        for job in feature.jobs(cloud, Path(folder)):
            usage.release_memory()
            runs = [job.run()]
            runs += [job.run() for _ in range(4) if runs[0].cpu_seconds < 0.05]
            seconds = min(used.cpu_seconds if cpu else used.seconds for used in runs)
            timings.append(Timing(job, len(cloud), array_bytes, seconds, runs[0].peak_bytes))
    return timings


def frame_pace(frame: pcac.Cloud, cpu: bool) -> float:
    """Seconds per byte of the frame's slowest job."""
    timings = []
    for q in (None, 16):
        feature = Feature("frame", generated.voxels, partial(converting, suffix=".ply", q=q, keep_order=False))
        time_jobs(feature, feature.make(WARM_UP_POINTS), cpu)
        timings += time_jobs(feature, frame, cpu)
    return max(timing.seconds / timing.array_bytes for timing in timings)


def ratio(timing: Timing, pace: float) -> float:
    return max(timing.seconds / timing.job.encodes - timing.job.allowance, 0) / timing.array_bytes / pace


def row(name: str, timings: Sequence[Timing], pace: float) -> list[str]:
    """One job at each size, from the smallest."""
    cells = [name, timings[0].job.name]
    for timing in timings:
        cells += [f"{1000 * timing.seconds:,.0f}", _marked(ratio(timing, pace), RATIO_TARGET)]
    cells.append(f"{timings[-1].peak_bytes / 1e6:,.0f}")
    if len(timings) > 1:
        small, large = timings[-2:]
        power = 1 / math.log10(large.points / small.points)
        cells.append(_marked((large.seconds / small.seconds) ** power, GROWTH_TARGET))
        memory = max(large.peak_bytes, LEAST_BYTES) / max(small.peak_bytes, LEAST_BYTES)
        cells.append(_marked(memory**power, GROWTH_TARGET))
    return cells


def _marked(value: float, target: float) -> str:
    return f"**{value:.1f}**" if value > target else f"{value:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, nargs="+", default=[1_000, 100_000], help="default: %(default)s")
    parser.add_argument("--frame", type=Path, help=f"a voxelised PLY; default: {FRAME_POINTS:,} generated points")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="features with one of these in the name"
    )
    parser.add_argument("--cpu", action="store_true", help="count processor time, which a busy machine disturbs less")
    arguments = parser.parse_args()
    sizes, rows = sorted(set(arguments.points)), []
    pace = frame_pace(pcac.read(arguments.frame) if arguments.frame else generated.voxels(FRAME_POINTS), arguments.cpu)
    for feature in FEATURES:
        if not any(word in feature.name for word in arguments.only):
            continue
        if "Open3D" in feature.name and not importlib.util.find_spec("open3d"):
            print(f"Skipping {feature.name}: Open3D is not installed", file=sys.stderr)
            continue
        print(f"Measuring {feature.name}", file=sys.stderr)
        _, *timings = (time_jobs(feature, feature.make(count), arguments.cpu) for count in (WARM_UP_POINTS, *sizes))
        rows += [row(feature.name, each, pace) for each in zip(*timings, strict=True)]
    print(f"The frame takes {1e9 * pace:.0f} ns{' of processor time' * arguments.cpu} a byte.\n")
    heading = ["Feature", "Job", *(title for count in sizes for title in (f"ms at {count:,}", "ratio")), "Peak MB"]
    print_table(heading + ["Time growth", "Memory growth"] * (len(sizes) > 1), rows, text_columns=2)


if __name__ == "__main__":
    main()
