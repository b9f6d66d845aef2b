"""Lossy geometry against V-PCC's published points, and against G-PCC's position scaling, measured here.

    TMC3=path/to/tmc3 python -m benchmarks.lossy_geometry geometry|total|time PUBLISHED.json FRAME.ply...
    TMC3=path/to/tmc3 python -m benchmarks.lossy_geometry scaling CLOUD[=UNIT]...

PUBLISHED.json is in the form that `pcac curve --points` reads, with the two rows of V-PCC that are named below.
The steps on a cloud are 2 to 32 times UNIT, in the units of its positions. Voxels need none.
"""

from __future__ import annotations

import argparse
import io
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import pcac_plugin as pcac
from benchmarks import gpcc
from benchmarks.scores import bd_rate, print_table
from pcac_plugin.analysis.bjontegaard import read_curves

VPCC_GEOMETRY, VPCC_TOTAL = "V-PCC intra, geometry", "V-PCC intra, total"
STEPS = 2, 3, 4, 5, 6, 8
SIZE_SHARES = 0.55, 0.6, 0.65  # of V-PCC's lowest, middle and highest rates: they give about its range of luma PSNR
TIMED = (2, 10), (4, 32), (6, 100)  # steps and q, near the balance of size_bytes
_PEER_FINENESS = 64  # G-PCC reads whole numbers, which must be fine enough to add no error
SCALINGS = 2, 4, 8, 16, 32  # G-PCC needs no last one, since its D1 is lower at each


def geometry(frames: Sequence[Path], published: str, effort: str) -> None:
    """Whole files of positions alone."""
    rows = []
    for frame in frames:
        cloud = pcac.Cloud(pcac.read(frame).positions)
        curve = [_rate_and_d1(cloud, pcac.encode(cloud, resample=step, effort=effort)) for step in STEPS]
        saving = bd_rate(read_curves(published, frame.stem)[VPCC_GEOMETRY], curve)
        rows.append([frame.stem, *(f"{rate:.4f}, {d1:.2f}" for rate, d1 in curve), f"{saving:+.1f}%"])
    print_table([f"`{effort}`: bits, D1", *(f"Step {step}" for step in STEPS), "BD-rate"], rows)


def total(frames: Sequence[Path], published: str, effort: str) -> None:
    """Whole files by `size_bytes`, and how far their D1 is above V-PCC's at the same luma PSNR."""
    rows = []
    for frame in frames:
        cloud, given = pcac.read(frame), read_curves(published, frame.stem)
        (rates, lumas), (_, d1s) = np.transpose(given[VPCC_TOTAL]), np.transpose(given[VPCC_GEOMETRY])
        curve, gains, fills = [], [], []
        for size in (
            rates * np.interp(range(len(rates)), np.linspace(0, len(rates) - 1, 3), SIZE_SHARES) * len(cloud) / 8
        ):
            data = pcac.encode(cloud, size_bytes=size, effort=effort)
            result = pcac.compare(cloud, pcac.decode(data))
            assert result.psnr is not None
            curve.append((8 * len(data) / len(cloud), result.psnr.y))
            gains.append(result.d1_psnr - np.interp(result.psnr.y, lumas, d1s))
            fills.append(len(data) / size)
            found = pcac.info(io.BytesIO(data))
            print(
                f"<!-- {frame.stem}: step {found.resample}, q {found.q}: {curve[-1]}, D1 {result.d1_psnr} -->",
                flush=True,
            )
        saving = bd_rate(given[VPCC_TOTAL], curve)
        rows.append([frame.stem, f"{saving:+.1f}%", f"{statistics.fmean(gains):+.2f}", f"{min(fills):.1%}"])
    print_table([f"`{effort}`", "Luma BD-rate", "D1 over V-PCC's, dB", "Least share of the size asked for"], rows)


def times(frames: Sequence[Path], _published: str, effort: str) -> None:
    """From PLY to PLY on two threads, over G-PCC's with exact geometry at the nearest QP. Each is the better of two."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        coded, decoded = Path(folder, "coded.pcac"), Path(folder, "decoded.ply")
        for step, q in TIMED:
            ratios = []
            for frame in frames:
                peer = gpcc.run(frame, round(4 + 6 * np.log2(q)))
                write = _seconds(pcac.convert, frame, coded, resample=step, q=q, effort=effort, threads=2)
                read = _seconds(pcac.convert, coded, decoded, threads=2)
                sized = _seconds(pcac.convert, frame, coded, size_bytes=coded.stat().st_size, effort=effort, threads=2)
                ratios.append([write / peer.encode_seconds, read / peer.decode_seconds, sized / write])
            rows.append([f"step {step}, q {q}", *(f"{ratio:.2f}" for ratio in np.mean(ratios, axis=0))])
    print_table([f"`{effort}`", "Write", "Read", "`size_bytes` over the write"], rows)


def scaling(clouds: Sequence[str], effort: str) -> None:
    """Positions alone, as whole files. G-PCC merges its duplicates."""
    rows = []
    for name, _, unit in (cloud.partition("=") for cloud in clouds):
        cloud, finest = pcac.Cloud(pcac.read(name).positions), float(unit or 1)
        fineness = _PEER_FINENESS if unit else 1
        peer = [_gpcc_scaled(cloud, finest / fineness, factor * fineness) for factor in SCALINGS[:-1]]
        ours = [_rate_and_d1(cloud, pcac.encode(cloud, resample=finest * each, effort=effort)) for each in SCALINGS]
        cells = (f"{rate:.3f}, {d1:.2f}" for rate, d1 in (peer[1], ours[1]))
        rows.append([Path(name).stem, f"{finest * SCALINGS[1]:g}", *cells, f"{bd_rate(peer, ours):+.1f}%"])
    print_table(["Cloud", "Step", "G-PCC: bits, D1", f"`{effort}`: bits, D1", "BD-rate"], rows)


def _gpcc_scaled(cloud: pcac.Cloud, unit: float, factor: int) -> tuple[float, float]:
    """The smaller of its settings for dense and for sparse clouds."""
    origin, sizes = cloud.positions.min(axis=0).astype(float), []
    with tempfile.TemporaryDirectory() as folder:
        source, coded, decoded = (Path(folder, name) for name in ("source.ply", "coded.bin", "decoded.ply"))
        pcac.write(source, pcac.Cloud(np.rint((cloud.positions - origin) / unit).astype(np.float32)))
        for planar in (0, 1):
            changes = {"positionQuantizationScale": 1 / factor, "codingScale": 1 / factor}
            changes |= {"mergeDuplicatedPoints": 1, "planarEnabled": planar}
            gpcc.tmc3(
                {"mode": 0, "uncompressedDataPath": source, "compressedStreamPath": coded} | gpcc.OCTREE | changes
            )
            sizes.append(coded.stat().st_size)
        gpcc.tmc3({"mode": 1, "compressedStreamPath": coded, "reconstructedDataPath": decoded, "outputBinaryPly": 1})
        return 8 * min(sizes) / len(cloud), _d1(cloud, pcac.Cloud(pcac.read(decoded).positions * unit + origin))


def _rate_and_d1(cloud: pcac.Cloud, data: bytes) -> tuple[float, float]:
    return 8 * len(data) / len(cloud), _d1(cloud, pcac.decode(data))


def _d1(cloud: pcac.Cloud, decoded: pcac.Cloud) -> float:
    return pcac.compare(cloud, decoded).d1_psnr


def _seconds(job: Callable[..., object], *arguments: object, **options: object) -> float:
    def once() -> float:
        started = time.perf_counter()
        job(*arguments, **options)
        return time.perf_counter() - started

    return min(once(), once())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["geometry", "total", "time", "scaling"])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--efforts", default="default,best")
    arguments = parser.parse_args()
    for effort in arguments.efforts.split(","):
        if arguments.table == "scaling":
            scaling(arguments.files, effort)
        else:
            published, *frames = arguments.files
            {"geometry": geometry, "total": total, "time": times}[arguments.table](
                list(map(Path, frames)), published, effort
            )


if __name__ == "__main__":
    main()
