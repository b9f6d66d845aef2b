"""Files of frames: what prediction saves and costs, and what a long file costs.

    python -m benchmarks.frames video FOLDER [--stop N] [--start N]     lossy colour and exact geometry
    python -m benchmarks.frames resampled FOLDER                        lossy geometry as well
    python -m benchmarks.frames sensor RECORDING                        a sensor at rest, exactly
    python -m benchmarks.frames drift FOLDER                            300 frames after one key frame
    python -m benchmarks.frames logging FOLDER                          sweeps at 10 Hz, and 100,000 frames

A FOLDER has one cloud a file, in the order of their names. Times are CPU time on one thread.
"""

from __future__ import annotations

import argparse
import io
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pcac_plugin as pcac
from benchmarks import usage
from benchmarks.scores import bd_rate, print_table
from pcac_plugin.model.colors import RGB_TO_YUV

STEPS = (24, 48, 96)
RESAMPLINGS = ((6, 96), (4, 48), (3, 24))  # each a step for the geometry and one for the colours
LONG_VIDEO, LONG_FILE, SWEEPS_A_SECOND = 300, 100_000, 10
_RATIOS = "Size", "Write time", "Read time"
_DRIFT_POINTS = 20_000  # of each frame, so that 300 take minutes


class Coded(NamedTuple):
    """One frame of a file that was written and read back."""

    size_bytes: int
    quality: Any
    write_seconds: float
    read_seconds: float


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    return call(*arguments), time.process_time() - started


def luma_psnr(cloud: pcac.Cloud, decoded: pcac.Cloud) -> float:
    """For the same points in the same order."""
    if not np.array_equal(cloud.positions, decoded.positions):
        raise RuntimeError("the positions did not come back")
    errors = np.subtract(cloud.attributes["colors"], decoded.attributes["colors"], dtype=float) @ RGB_TO_YUV[0]
    return float(10 * np.log10(255**2 / np.mean(errors**2)))


def check_identical(cloud: pcac.Cloud, decoded: pcac.Cloud) -> None:
    if not pcac.compare(cloud, decoded).identical:
        raise RuntimeError("a frame did not come back")


def round_trip(clouds: Sequence[pcac.Cloud], judge: Callable[..., Any], **options: Any) -> list[Coded]:
    file, results = io.BytesIO(), []
    with pcac.open_frames(file, "w", threads=1, **options) as writer:
        write_seconds = [timed(writer.append, cloud)[1] for cloud in clouds]
    frames = pcac.open_frames(io.BytesIO(file.getvalue()), threads=1)
    for at, cloud in enumerate(clouds):
        decoded, seconds = timed(frames.read, at)
        results.append(Coded(int(frames.sizes_bytes[at]), judge(cloud, decoded), write_seconds[at], seconds))
    return results


def both_ways(clouds: Sequence[pcac.Cloud], judge: Callable[..., Any], **options: Any) -> list[list[Coded]]:
    """The frames alone, and after one key frame."""
    return [round_trip(clouds, judge, key_interval=interval, **options) for interval in (1, len(clouds))]


def later_ratio(alone: Sequence[Coded], predicted: Sequence[Coded], name: str) -> float:
    """Over all frames but the first."""
    before, after = (sum(getattr(each, name) for each in run[1:]) for run in (alone, predicted))
    return after / before


def video(clouds: Sequence[pcac.Cloud]) -> None:
    """A frame's colour bytes are what colours add to it."""
    warm_up(clouds, q=STEPS[0])
    bare = both_ways([pcac.Cloud(cloud.positions, {}, cloud.metadata) for cloud in clouds], check_identical)
    runs = [both_ways(clouds, luma_psnr, q=q) for q in STEPS]
    for count in sorted({min(4, len(clouds)), len(clouds)}):
        curves = ([color_point(run[way][:count], bare[way]) for run in runs] for way in (0, 1))
        print(f"Y BD-rate of the first {count} frames: {bd_rate(*curves):.1f}%")
    rows = []
    for q, (alone, predicted) in zip(("no colours", *STEPS), (bare, *runs), strict=True):
        quality = (f"{statistics.fmean(each.quality or np.nan for each in run):.2f}" for run in (alone, predicted))
        rows.append([q, *quality, *ratios(alone, predicted)])
    print_table(["q", "dB alone", "dB predicted", *_RATIOS], rows)


def color_point(run: Sequence[Coded], bare: Sequence[Coded]) -> tuple[float, float]:
    color_bytes = sum(each.size_bytes - without.size_bytes for each, without in zip(run, bare, strict=False))
    return color_bytes, statistics.fmean(each.quality for each in run)


def ratios(alone: Sequence[Coded], predicted: Sequence[Coded]) -> list[str]:
    size, *times = (later_ratio(alone, predicted, name) for name in ("size_bytes", "write_seconds", "read_seconds"))
    return [f"{size - 1:.1%}", *(f"{each:.2f}" for each in times)]


def resampled(clouds: Sequence[pcac.Cloud]) -> None:
    rows, points = [], sum(map(len, clouds))
    for (step, q), interval in itertools.product(RESAMPLINGS, (1, len(clouds))):
        run = round_trip(clouds, pcac.compare, resample=step, q=q, key_interval=interval)
        luma, d1 = np.mean([(each.quality.psnr.y, each.quality.d1_psnr) for each in run], axis=0)
        bits = 8 * sum(each.size_bytes for each in run) / points
        rows.append([step, q, interval, f"{bits:.4f}", f"{luma:.2f}", f"{d1:.2f}"])
    print_table(["resample", "q", "key_interval", "Bits a point", "Luma dB", "D1 dB"], rows, text_columns=0)


def sensor(clouds: Sequence[pcac.Cloud]) -> None:
    rows = []
    for effort in ("instant", "fast", "default"):
        warm_up(clouds, effort=effort)
        rows.append([effort, *ratios(*both_ways(clouds, check_identical, effort=effort))])
    print_table(["Effort", *_RATIOS], rows)


def drift(clouds: Sequence[pcac.Cloud]) -> None:
    """The top of each frame, played forwards and backwards."""
    height = np.sort(clouds[0].positions[:, 1])[-min(_DRIFT_POINTS, len(clouds[0]))]
    tops = [cloud.take(cloud.positions[:, 1] >= height) for cloud in clouds]
    played = list(itertools.islice(itertools.cycle(tops + tops[-2:0:-1]), LONG_VIDEO))
    warm_up(tops, q=STEPS[1])
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (LONG_VIDEO // 10, LONG_VIDEO):
            path, quality = Path(folder, f"{count}.pcac"), list[float]()

            def write(path: Path = path, count: int = count) -> None:
                with pcac.open_frames(path, "w", q=STEPS[1], key_interval=count, threads=1) as writer:
                    for cloud in played[:count]:
                        writer.append(cloud)

            def read(path: Path = path, quality: list[float] = quality) -> None:
                quality.extend(map(luma_psnr, played, pcac.open_frames(path, threads=1)))

            peaks = [f"{usage.of_call(call).peak_bytes / 1e6:.0f} MB" for call in (write, read)]
            period = 2 * len(tops) - 2
            rows.append([count, f"{quality[0]:.2f}", f"{statistics.fmean(quality[-period:]):.2f}", *peaks])
    print_table(["Frames", "Key frame, dB", "Last cycle, dB", "Memory added in writing", "in reading"], rows)


def logging(clouds: Sequence[pcac.Cloud]) -> None:
    warm_up(clouds, effort="instant")
    with tempfile.TemporaryDirectory() as folder:
        path, own = Path(folder, "long.pcac"), Path(folder, "own.pcac")
        with pcac.open_frames(path, "w", effort="instant", threads=1) as writer:
            seconds = [timed(writer.append, cloud)[1] for cloud in list(clouds) * 3]
            for at in range(len(writer), LONG_FILE):
                writer.append(clouds[0].positions[:10], time=at, name=f"{at:06}")
        pcac.write(own, clouds[5 % len(clouds)], effort="instant")
        opening = min(timed(pcac.open_frames, path)[1] for _ in range(5))
        frames = pcac.open_frames(path, threads=1)
        reads = [(timed(frames.read, 5)[1], timed(lambda: pcac.read(own, threads=1))[1]) for _ in range(50)]
    print(f"Logging at {SWEEPS_A_SECOND} Hz takes {SWEEPS_A_SECOND * statistics.fmean(seconds):.1%} of a core.")
    print(f"{len(frames):,} frames open in {opening:.3f} s.")
    print(f"A frame reads in {np.divide(*np.median(reads, axis=0)):.2f} times the time of its own file.")


def warm_up(clouds: Sequence[pcac.Cloud], **options: Any) -> None:
    small = [cloud.take(slice(_DRIFT_POINTS)) for cloud in clouds[:2]]
    round_trip(small, lambda *_: None, key_interval=2, **options)


def load(source: Path, chosen: slice) -> list[pcac.Cloud]:
    if source.is_dir():
        return [pcac.read(path) for path in sorted(source.iterdir())[chosen]]
    pcac.convert(source, packed := io.BytesIO(), effort="instant")
    return pcac.open_frames(packed)[chosen]


def main() -> None:
    jobs = {job.__name__: job for job in (video, resampled, sensor, drift, logging)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("source", type=Path)
    parser.add_argument("--start", type=int, help="the first frame to use")
    parser.add_argument("--stop", type=int, help="the frame to stop before")
    arguments = parser.parse_args()
    jobs[arguments.job](load(arguments.source, slice(arguments.start, arguments.stop)))


if __name__ == "__main__":
    main()
