"""Size, time and memory beside G-PCC on a folder of voxelised colour PLY files, and the rate-distortion curves.

    TMC3=path/to/tmc3 python -m benchmarks.voxels FOLDER --plot curves.png
    python -m benchmarks.voxels FOLDER --sizes-only POINTS.json --effort default

Every figure comes from a file that is written, read back and compared with its source. Points may change order.
A file's colour bytes are its size less that of the same cloud without colours. Times include reading or writing the
PLY, and a lossy time is the sum over the five rates. "8i" is the mean over the frames of that data set.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pcac_plugin as pcac
from benchmarks import gpcc, usage
from benchmarks.scores import RatePoint, bd_rates, print_table
from benchmarks.voxels_plot import plot_curves
from pcac_plugin.model.efforts import LEARNED_EFFORTS

STEPS = (8, 16, 32, 64, 128)
THREADS = 2
EIGHT_I = ("longdress", "loot", "redandblack", "soldier")
JOBS = ("Lossy write", "Lossy read", "Lossless write", "Lossless read")


@dataclass(frozen=True)
class Result:
    """One codec on one cloud."""

    sizes: gpcc.Sizes
    runs: Sequence[gpcc.Run] = ()  # lossless first, then from the finest step; empty for recorded sizes

    def seconds(self) -> list[float]:
        """For each of JOBS, on a mean file."""
        lossless, *lossy = ((run.encode_seconds, run.decode_seconds) for run in self.runs)
        return [*map(statistics.fmean, zip(*lossy, strict=True)), *lossless]


class Subject(NamedTuple):
    """One cloud, with its results."""

    ply: Path
    anchor: Result
    ours: dict[str, Result]  # by effort


def measure_gpcc(ply: Path) -> Result:
    runs = [gpcc.run(ply, qp) for qp in (None, *gpcc.QPS)]
    return Result(gpcc.sizes(runs[0], runs[1:]), runs)


def measure(ply: Path, effort: str, scratch: Path) -> Result:
    cloud = pcac.read(ply)
    bare_bytes = len(pcac.encode(pcac.Cloud(cloud.positions, {}, cloud.metadata), keep_order=False, effort=effort))
    runs = []
    for q in (None, *STEPS):
        seconds = round_trip(ply, q, effort, THREADS, scratch)
        result = pcac.compare(cloud, scratch / "decoded.ply")
        whole = result.points[0] == result.points[1] and result.position_max == 0
        if result.psnr is None or not whole or (q is None and min(result.psnr) < math.inf):
            raise RuntimeError(f"{ply} did not come back as asked at q={q}: {result}")
        color_bpp = 8 * ((scratch / "coded.pcac").stat().st_size - bare_bytes) / len(cloud)
        runs.append(gpcc.Run(8 * bare_bytes / len(cloud), RatePoint(color_bpp, result.psnr), *seconds))
    return Result(gpcc.sizes(runs[0], runs[1:]), runs)


def round_trip(ply: Path, q: float | None, effort: str, threads: int, scratch: Path) -> tuple[float, float]:
    """The seconds from the PLY to coded.pcac, and from that to decoded.ply."""
    coded = scratch / "coded.pcac"
    return (
        usage.seconds_of(
            lambda: pcac.write(coded, pcac.read(ply), q=q, keep_order=False, effort=effort, threads=threads)
        ),
        usage.seconds_of(lambda: pcac.write(scratch / "decoded.ply", pcac.read(coded, threads=threads))),
    )


def cold_round_trip(ply: Path, q: float | None, effort: str, scratch: Path) -> tuple[usage.Usage, usage.Usage]:
    shared = "--force", f"--threads={THREADS}"
    coding = "--any-order", f"--effort={effort}", *([f"-q{q}"] if q else [])
    return (
        usage.of_pcac("encode", ply, scratch / "coded.pcac", *coding, *shared),
        usage.of_pcac("decode", scratch / "coded.pcac", scratch / "decoded.ply", *shared),
    )


def warm_up(ply: Path, efforts: Sequence[str]) -> None:
    """Compile or load the kernels, with those that only a coarse step needs."""
    cloud = pcac.read(ply)
    for effort in efforts:
        for q in (None, STEPS[-1]):
            pcac.decode(pcac.encode(cloud, q=q, keep_order=False, effort=effort))


def size_figures(anchor: Result, ours: Result) -> list[float]:
    """Geometry and lossless colour, each in bits per point and in per cent over G-PCC; then both BD-rates."""
    old, new = anchor.sizes, ours.sizes
    try:
        rates = bd_rates(old.lossy, new.lossy)
    except ValueError as error:
        print(f"No BD-rate: {error}", file=sys.stderr)
        rates = math.nan, math.nan
    geometry, lossless = (
        100 * (new.geometry_bpp / old.geometry_bpp - 1),
        100 * (new.lossless_bpp / old.lossless_bpp - 1),
    )
    return [new.geometry_bpp, geometry, new.lossless_bpp, lossless, *rates]


def time_figures(anchor: Result, ours: Result) -> list[float]:
    """Seconds and their ratio to G-PCC's, for each of JOBS."""
    return [figure for old, new in zip(anchor.seconds(), ours.seconds(), strict=True) for figure in (new, new / old)]


def rows_of(
    subjects: Sequence[Subject], figures: Callable[[Result, Result], list[float]]
) -> Iterator[tuple[str, str, list[float]]]:
    """For each effort: every cloud's figures, and their mean over the 8i frames, or over all if there are none."""
    frames = [subject.ply.stem for subject in subjects if subject.ply.stem.startswith(EIGHT_I)]
    for effort in subjects[0].ours:
        found = {subject.ply.stem: figures(subject.anchor, subject.ours[effort]) for subject in subjects}
        mean = [statistics.fmean(column) for column in zip(*(found[name] for name in frames or found), strict=True)]
        for name, row in (found | {"**8i**" if frames else "**mean**": mean}).items():
            yield effort, name, row


def print_sizes(subjects: Sequence[Subject]) -> None:
    print("Sizes against G-PCC; lower is better.\n")
    forms = "{:.3f}", "{:+.1f}%", "{:.2f}", "{:+.1f}%", "{:+.1f}%", "{:+.1f}%"
    print_table(
        ["Effort", "Cloud", "Geometry, bpp", "change", "Lossless colour, bpp", "change", "Y BD-rate", "YUV BD-rate"],
        [[effort, name, *map(str.format, forms, row)] for effort, name, row in rows_of(subjects, size_figures)],
        text_columns=2,
    )


def print_times(subjects: Sequence[Subject]) -> None:
    print(f"Seconds in a warm process on {THREADS} threads, and their ratio to G-PCC's in this run.\n")
    rows = [["G-PCC", each.ply.stem, *(f"{s:.2f}" for s in each.anchor.seconds()), ""] for each in subjects]
    for effort, name, figures in rows_of(subjects, time_figures):
        rows.append([effort, name, *_time_cells(figures[::2], figures[1::2])])
    print_table(["Effort", "Cloud", *JOBS, "Worst ratio"], rows, text_columns=2)


def print_other_times(subject: Subject, scratch: Path) -> None:
    """One thread and the cold command line, on one cloud and one lossy rate."""
    q, rows = STEPS[1], []
    lossless, lossy = subject.anchor.runs[0], subject.anchor.runs[1 + STEPS.index(q)]
    anchor = lossy.encode_seconds, lossy.decode_seconds, lossless.encode_seconds, lossless.decode_seconds
    for effort in subject.ours:
        single = [seconds for step in (q, None) for seconds in round_trip(subject.ply, step, effort, 1, scratch)]
        cold = [used for step in (q, None) for used in cold_round_trip(subject.ply, step, effort, scratch)]
        for way, seconds, peak in (
            ("warm, 1 thread", single, ""),
            (
                f"cold CLI, {THREADS} threads",
                [used.seconds for used in cold],
                f"{max(u.peak_bytes for u in cold) / 1e6:.0f}",
            ),
        ):
            rows.append(
                [effort, way, *_time_cells(seconds, [a / b for a, b in zip(seconds, anchor, strict=True)]), peak]
            )
    print(f"The same for {subject.ply.stem} alone, at q = {q}, with the peak memory of the whole process.\n")
    print_table(["Effort", "Run", *JOBS, "Worst ratio", "Peak MB"], rows, text_columns=2)


def _time_cells(seconds: Sequence[float], ratios: Sequence[float]) -> list[str]:
    return [*(f"{each:.2f} ({ratio:.2f}x)" for each, ratio in zip(seconds, ratios, strict=True)), f"{max(ratios):.2f}x"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clouds", type=Path, nargs="+", metavar="FOLDER", help="or single PLY files")
    parser.add_argument("--effort", choices=LEARNED_EFFORTS, nargs="+", default=LEARNED_EFFORTS, help="default: all")
    parser.add_argument("--sizes-only", type=Path, metavar="JSON", help="G-PCC's points, from benchmarks.gpcc")
    parser.add_argument("--plot", type=Path, default="rate-distortion.png", metavar="PNG", help="default: %(default)s")
    arguments = parser.parse_args()
    arguments.clouds = [ply for path in arguments.clouds for ply in (sorted(path.glob("*.ply")) or [path])]
    if missing := [str(ply) for ply in arguments.clouds if not ply.is_file()]:
        parser.error(f"no PLY files at {', '.join(missing)}")
    arguments.recorded = gpcc.load_sizes(arguments.sizes_only) if arguments.sizes_only else None
    if arguments.sizes_only and (unknown := {ply.stem for ply in arguments.clouds} - arguments.recorded.keys()):
        parser.error(f"{arguments.sizes_only} lacks {', '.join(sorted(unknown))}")
    return arguments


def main() -> None:
    arguments, subjects = parse_arguments(), []
    warm_up(max(arguments.clouds, key=lambda ply: ply.stat().st_size), arguments.effort)
    with tempfile.TemporaryDirectory() as folder:
        for ply in arguments.clouds:
            print(f"Measuring {ply.name}", file=sys.stderr)
            anchor = Result(arguments.recorded[ply.stem]) if arguments.sizes_only else measure_gpcc(ply)
            subjects.append(Subject(ply, anchor, {e: measure(ply, e, Path(folder)) for e in arguments.effort}))
        print_sizes(subjects)
        curves = {each.ply: (each.anchor.sizes, {e: r.sizes for e, r in each.ours.items()}) for each in subjects}
        plot_curves(dict(sorted(curves.items(), key=lambda item: not item[0].stem.startswith(EIGHT_I))), arguments.plot)
        if not arguments.sizes_only:
            print_times(subjects)
            print_other_times(max(subjects, key=lambda each: each.ply.stat().st_size), Path(folder))


if __name__ == "__main__":
    main()
