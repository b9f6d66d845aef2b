"""The four efforts against zstd, pcodec, LAZ and Draco: the tables of docs/benchmarks/efforts.md and the README's plot.

`python -m benchmarks.efforts DATA` takes the files of DATA/raw with over 10,000 points, a KITTI sweep and an 8i frame.
Every size is that of real bytes, which are decoded and compared. Times are the processor's, on one thread, in memory.
"""

from __future__ import annotations

import argparse
import io
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import DracoPy
import laspy
import numpy as np
import pcodec
import torch

import pcac_plugin as pcac
from benchmarks.efforts_plot import plot_sizes_and_speeds
from benchmarks.raw import LEAST_POINTS, TIMED_POINTS, rows_of
from benchmarks.scores import print_table
from pcac_plugin.coders.planes.wire import zstd
from pcac_plugin.model.cloud import arrays_of
from pcac_plugin.model.efforts import EFFORTS

SWEEPS, SWEEP, FRAME = "frames/kitti_moving", "frames/kitti_moving/00.pcac", "vox/test/longdress_vox10_1300.ply"
PLOTTED = {"00.pcac": "A KITTI sweep", "autzen_trim.laz": "An aerial survey", Path(FRAME).name: "An 8i voxel frame"}
LAS_SUFFIXES = ".las", ".laz"
CALL_SECONDS = 0.0005  # added to zstd's times, for what any file format does on each call
MOST_RUNS, ENOUGH_SECONDS = 9, 0.4
SIZE_CLASSES = 10_000, 20_000, 100_000, 1_000_000  # points
WARMING_POINTS = 20_000
LOADER_SWEEPS, LOADER_ROUNDS, SAMPLED_POINTS = 200, 3, 2048


class Result(NamedTuple):
    """One codec on one cloud."""

    size_bytes: float
    write_seconds: float
    read_seconds: float


Results = dict[str, dict[str, Result]]  # by file, then by codec


def least_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    """The least time of several runs, or of one long one, and what the work gave."""
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS:
        started = time.process_time()
        outcome = work()
        times.append(time.process_time() - started)
    return min(times), outcome


def measure(write: Callable[[], Any], read: Callable[[Any], Any], is_same: Callable[[Any], bool]) -> Result:
    """`write` gives bytes, or a list of them."""
    write_seconds, data = least_seconds(write)
    read_seconds, found = least_seconds(lambda: read(data))
    if not is_same(found):
        raise RuntimeError("a cloud did not come back exactly")
    return Result(sum(map(len, data)) if isinstance(data, list) else len(data), write_seconds, read_seconds)


def with_pcac(cloud: pcac.Cloud, effort: str) -> Result:
    pcac.decode(pcac.encode(cloud.take(np.arange(min(len(cloud), WARMING_POINTS))), effort=effort))  # loads kernels
    return measure(
        lambda: pcac.encode(cloud, effort=effort, threads=1),
        lambda data: pcac.decode(data, threads=1),
        lambda found: np.array_equal(rows_of(found, True), rows_of(cloud, True)),
    )


def stored_arrays(path: Path, cloud: pcac.Cloud) -> list[np.ndarray]:
    """What the general coders are given. A LAS file's own integers and packed flags suit them better than floats."""
    if path.suffix not in LAS_SUFFIXES:
        return list(arrays_of(cloud))
    records = laspy.read(path).points.array
    return [records[name] for name in records.dtype.names]


def with_zstd(arrays: list[np.ndarray]) -> Result:
    """Level 3 on rows that are already packed, and that stay so."""
    rows = np.hstack([np.ascontiguousarray(each).view(np.uint8).reshape(len(each), -1) for each in arrays]).tobytes()
    return measure(lambda: zstd.compress(rows, 3), zstd.decompress, lambda found: found == rows)


def with_pcodec(arrays: list[np.ndarray]) -> Result:
    """Each column by itself, at the default level. Bytes are widened, as pcodec advises against them."""
    tables = [array.reshape(len(array), -1).T for array in arrays]
    columns = [np.ascontiguousarray(each, "i2" if each.itemsize == 1 else None) for table in tables for each in table]
    return measure(
        lambda: [pcodec.standalone.simple_compress(column, pcodec.ChunkConfig()) for column in columns],
        lambda data: [pcodec.standalone.simple_decompress(each) for each in data],
        lambda found: all(a.tobytes() == b.tobytes() for a, b in zip(found, columns, strict=True)),
    )


def with_laz(path: Path) -> Result:
    las, backend = laspy.read(path), laspy.LazBackend.Lazrs

    def write() -> bytes:
        las.write(file := io.BytesIO(), do_compress=True, laz_backend=backend)
        return file.getvalue()

    return measure(
        write,
        lambda data: laspy.read(io.BytesIO(data), laz_backend=backend),
        lambda found: found.points.array.tobytes() == las.points.array.tobytes(),
    )


def with_draco(voxels: pcac.Cloud) -> Result:
    """At its default level, on the voxels' own grid. It does not keep their order."""
    bits = int(voxels.positions.max()).bit_length()
    grid = {"quantization_bits": bits, "quantization_range": 2.0**bits - 1, "quantization_origin": [0.0] * 3}

    def is_same(found: Any) -> bool:
        cloud = pcac.Cloud(np.rint(found.points).astype(voxels.positions.dtype), {"colors": found.colors})
        return np.array_equal(rows_of(cloud, False), rows_of(voxels, False))

    return measure(
        lambda: DracoPy.encode(voxels.positions, colors=voxels.attributes["colors"], compression_level=7, **grid),
        DracoPy.decode,
        is_same,
    )


def clouds_in(data: Path) -> Iterator[tuple[Path, pcac.Cloud]]:
    """A PLY's other elements, such as faces, are left out, since the rivals do not code them."""
    for path in [*sorted((data / "raw").iterdir()), data / SWEEP, data / FRAME]:
        if len(cloud := pcac.read(path)) >= LEAST_POINTS:
            cloud.metadata.pop("elements", None)
            yield path, cloud


def measure_all(data: Path, efforts: Sequence[str]) -> tuple[Results, dict[str, int]]:
    """The results, and each file's number of points."""
    results, counts = {}, {}
    for path, cloud in clouds_in(data):
        arrays = stored_arrays(path, cloud)
        found = {"zstd": with_zstd(arrays)} | {effort: with_pcac(cloud, effort) for effort in efforts}
        found["pcodec"] = with_pcodec(arrays)
        if path.suffix in LAS_SUFFIXES and len(cloud) >= TIMED_POINTS:
            found["LAZ"] = with_laz(path)
        if path == data / FRAME:
            found["Draco"] = with_draco(cloud)
        results[path.name], counts[path.name] = found, len(cloud)
    return results, counts


def ratios(results: Results, codec: str, rival: str) -> np.ndarray:
    """A row of size, write time and read time for each file that the rival takes."""
    allowance = np.array([0, CALL_SECONDS, CALL_SECONDS]) * (rival == "zstd")
    return np.array([np.divide(each[codec], each[rival] + allowance) for each in results.values() if rival in each])


def cells(values: np.ndarray) -> list[str]:
    return [f"{value:.3g}" for value in values]


def against_zstd(results: Results, codec: str) -> list[str]:
    means = [*ratios(results, codec, "zstd").mean(axis=0), ratios(results, codec, "pcodec")[:, 0].mean()]
    return [f"{mean:.2f}" for mean in means]


def print_means(results: Results, counts: dict[str, int], efforts: Sequence[str]) -> None:
    heading = ["Size", "Write time", "Read time"]
    rows = [[codec, *against_zstd(results, codec)] for codec in (*efforts, "pcodec")]
    print_table(["Against zstd", *heading, "Size against pcodec"], rows)
    rows = []
    for least, most in itertools.pairwise(SIZE_CLASSES):
        files = {name: found for name, found in results.items() if least <= counts[name] < most}
        rows.append([f"{least:,} to {most:,}", str(len(files)), *against_zstd(files, efforts[0])])
    print_table([f"Points, at {efforts[0]}", "Files", *heading, "Size against pcodec"], rows)
    rows = []
    for effort in efforts:
        found = ratios(results, effort, "LAZ")
        both = zip(found.mean(axis=0), found.max(axis=0), strict=True)
        rows.append([effort, *(f"{mean:.2f} ({worst:.2f})" for mean, worst in both)])
    print_table(["Against LAZ: mean (worst)", *heading], rows)
    rows = [[effort, *cells(ratios(results, effort, "Draco")[0, ::2])] for effort in efforts]
    print_table(["Against Draco", *heading[::2]], rows)
    rows = []
    for quicker, slower in itertools.pairwise(efforts):
        found = ratios(results, slower, quicker)[:, 1:]
        rows.append([f"{quicker} against {slower}", *cells(found.min(axis=0))])
    print_table(["Least gain in speed on any file", "Write", "Read"], rows)


def print_files(results: Results, counts: dict[str, int], efforts: Sequence[str]) -> None:
    """Bits a point, then nanoseconds a point to write and to read."""

    def cell(result: Result, count: int) -> str:
        size_bytes, write_seconds, read_seconds = np.divide(result, count)
        return f"{8 * size_bytes:.1f}; {1e9 * write_seconds:.0f} / {1e9 * read_seconds:.0f}"

    codecs = ["zstd", "pcodec", *efforts]
    rows = [[name, *(cell(found[codec], counts[name]) for codec in codecs)] for name, found in results.items()]
    print_table(["File", *codecs], rows)


class SweepFiles(torch.utils.data.Dataset):
    """Sweeps as x, y, z and intensity, over and over: whole, or this many of their points."""

    def __init__(self, paths: list[Path], points: int | None) -> None:
        self.paths, self.points = paths, points

    def __len__(self) -> int:
        return LOADER_SWEEPS

    def __getitem__(self, index: int) -> np.ndarray:
        path = self.paths[index % len(self.paths)]
        if path.suffix == ".pcac":
            cloud = pcac.read(path, threads=1)
            cloud = cloud.take(self._rows(len(cloud))) if self.points else cloud
            return cloud.to_array("positions", "intensity")
        rows = np.frombuffer(zstd.decompress(path.read_bytes()), np.float32).reshape(-1, 4)
        return rows[self._rows(len(rows))] if self.points else rows.copy()

    def _rows(self, count: int) -> np.ndarray:
        return torch.randint(count, (self.points or count,)).numpy()


def sweeps_a_second(files: SweepFiles) -> float:
    """By the clock, from the first arrival. Samples come in batches, which whole sweeps of unequal sizes cannot."""
    batch = 8 if files.points else 1
    batches = iter(torch.utils.data.DataLoader(files, batch, num_workers=2))
    next(batches)
    started = time.perf_counter()
    return sum(map(len, batches)) / (time.perf_counter() - started)


def print_loader(data: Path) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted((data / SWEEPS).glob("*.pcac")):
            sweep, target = pcac.read(path), Path(scratch, path.name)
            pcac.write(target, sweep, effort="instant")
            target.with_suffix(".zst").write_bytes(zstd.compress(sweep.to_array("positions", "intensity").tobytes(), 3))
        for name, points in (("Whole sweeps", None), (f"{SAMPLED_POINTS:,} points of each", SAMPLED_POINTS)):
            kinds = [SweepFiles(sorted(Path(scratch).glob(pattern)), points) for pattern in ("*.zst", "*.pcac")]
            theirs, ours = np.max([list(map(sweeps_a_second, kinds)) for _ in range(LOADER_ROUNDS)], axis=0)
            rows.append([name, f"{theirs:.0f}", f"{ours:.0f} ({ours / theirs:.0%})"])
    print_table(["PyTorch loader, sweeps a second", "zstd", "instant"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--effort", choices=EFFORTS, nargs="+", default=list(EFFORTS), help="default: all")
    parser.add_argument("--plot", type=Path, help="size against read speed: docs/benchmarks/size-and-speed.png")
    arguments = parser.parse_args()
    pcac.warm()
    print_loader(arguments.data)  # first, while the process that its workers are copies of is small
    results, counts = measure_all(arguments.data, arguments.effort)
    print_means(results, counts, arguments.effort)
    print_files(results, counts, arguments.effort)
    if arguments.plot:
        panels = {
            title: {
                codec: (counts[name] / result.read_seconds, 8 * result.size_bytes / counts[name])
                for codec, result in results[name].items()
            }
            for name, title in PLOTTED.items()
        }
        plot_sizes_and_speeds(panels, arguments.plot)


if __name__ == "__main__":
    main()
