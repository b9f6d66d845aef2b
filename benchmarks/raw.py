"""Files as tools save them, against LAZ, xz, Draco and G-PCC: the tables of docs/benchmarks/exact.md.

`python -m benchmarks.raw FOLDER [TABLE...]` takes every file of the folder with over 10,000 points. Each .pcac size
is that of a whole file, which is decoded and compared. The G-PCC table needs TMC3 (see `benchmarks.gpcc`).
"""

from __future__ import annotations

import argparse
import lzma
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import laspy
import numpy as np

import pcac_plugin as pcac
from benchmarks import gpcc
from benchmarks.scores import print_table

LEAST_POINTS = 10_001
TIMED_POINTS = 100_001
STEP = 0.001  # the grid of files that have none of their own

Clouds = dict[Path, pcac.Cloud]


def arrays_of(cloud: pcac.Cloud) -> list[np.ndarray]:
    return [cloud.positions, *cloud.attributes.values()]


def checked_size(cloud: pcac.Cloud, **options: Any) -> int:
    """The bytes of a file that gives back every row, in order unless the options let that go."""
    data = pcac.encode(cloud, **options)
    given, found = (rows_of(each, options.get("keep_order", True)) for each in (cloud, pcac.decode(data)))
    if not np.array_equal(given, found):
        raise RuntimeError(f"{cloud} did not come back exactly")
    return len(data)


def rows_of(cloud: pcac.Cloud, keep_order: bool) -> np.ndarray:
    rows = np.hstack([np.ascontiguousarray(each).view(np.uint8).reshape(len(cloud), -1) for each in arrays_of(cloud)])
    return rows if keep_order else np.sort(rows.view(f"V{rows.shape[1]}"), axis=0)


def print_sizes(heading: list[str], rows: list[tuple[str, int, list[int]]]) -> None:
    """Each row is a name, a number of points, and bytes: the rival's, then ours."""
    changes = np.array([np.divide(sizes[1:], sizes[0]) - 1 for _, _, sizes in rows])
    cells = [
        [name, f"{points:,}", f"{8 * sizes[0] / points:.2f}"]
        + [f"{8 * size / points:.2f} ({each:+.1%})" for size, each in zip(sizes[1:], change, strict=True)]
        for (name, points, sizes), change in zip(rows, changes, strict=True)
    ]
    print_table(["File", "Points", *heading], [*cells, ["Mean", "", "", *(f"{x:+.1%}" for x in changes.mean(axis=0))]])


def las_files(clouds: Clouds) -> Iterator[tuple[Path, pcac.Cloud, laspy.LasData]]:
    return ((path, cloud, laspy.read(path)) for path, cloud in clouds.items() if path.suffix in (".las", ".laz"))


def laz_sizes(clouds: Clouds, scratch: Path) -> None:
    rows = []
    for path, cloud, las in las_files(clouds):
        las.write(scratch / "x.laz")
        rival = min(each.stat().st_size for each in (path, scratch / "x.laz"))
        rows.append((path.name, len(cloud), [rival, checked_size(cloud), checked_size(cloud, effort="best")]))
    print_sizes(["LAZ, bits a point", "`default`", "`best`"], rows)


def shuffled_xz(cloud: pcac.Cloud) -> int:
    """Each column's first bytes, then its second bytes and so on, through `xz -6`."""
    planes = [
        np.ascontiguousarray(each).view(np.uint8).reshape(len(cloud), -1).T.tobytes() for each in arrays_of(cloud)
    ]
    return len(lzma.compress(b"".join(planes), preset=6))


def xz_sizes(clouds: Clouds, scratch: Path) -> None:
    """The other elements of a PLY, such as faces, are left out on both sides."""
    rows = []
    for path, whole in clouds.items():
        cloud = pcac.Cloud(
            whole.positions, whole.attributes, {k: v for k, v in whole.metadata.items() if k != "elements"}
        )
        rows.append((path.name, len(cloud), [shuffled_xz(cloud), checked_size(cloud)]))
    print_sizes(["xz, bits a point", ".pcac"], rows)


def grid_cells(cloud: pcac.Cloud) -> np.ndarray:
    """The distinct finite positions as integers from 0, on the file's own grid or at STEP, in the file's order."""
    step = cloud.metadata.get("position_grid", {}).get("scale", STEP)
    points = cloud.positions[np.isfinite(cloud.positions).all(axis=1)].astype(np.float64)
    cells = np.rint((points - points.min(axis=0)) / step if "las" in cloud.metadata else points / step).astype(np.int32)
    return cells[np.sort(np.unique(cells, axis=0, return_index=True)[1])]


def free_sizes(cells: np.ndarray) -> list[int]:
    """In any order: from the order of the file, and from a shuffle, which leaves nothing to exploit."""
    return [
        checked_size(pcac.Cloud(each), keep_order=False)
        for each in (cells, np.random.default_rng(0).permutation(cells))
    ]


def draco_sizes(clouds: Clouds, scratch: Path) -> None:
    import DracoPy

    rows = []
    for path, cloud in clouds.items():
        cells = grid_cells(cloud)
        shifted = cells - cells.min(axis=0)
        bits = int(shifted.max()).bit_length()
        grid = {"quantization_bits": bits, "quantization_range": 2.0**bits - 1, "quantization_origin": [0.0] * 3}
        data = DracoPy.encode(shifted.astype(np.float32), compression_level=10, **grid)
        if not np.array_equal(*(np.unique(np.rint(each), axis=0) for each in (shifted, DracoPy.decode(data).points))):
            raise RuntimeError(f"Draco did not keep the grid of {path}")
        rows.append((path.name, len(cells), [len(data), *free_sizes(cells)]))
    print_sizes(["Draco, bits a point", ".pcac", ".pcac, shuffled first"], rows)


def gpcc_sizes(clouds: Clouds, scratch: Path) -> None:
    """G-PCC gets the smallest of its octree with and without planar coding, and its predictive tree."""
    planar = {"planarEnabled": 1, "planarModeIdcmUse": 32, "maxNumQtBtBeforeOt": 6}
    rows = []
    for path, cloud in clouds.items():
        if path.name.startswith(("kitti", "autzen")):
            cells, ply = grid_cells(cloud), scratch / "x.ply"
            pcac.write(ply, pcac.Cloud((cells - cells.min(axis=0)).astype(np.float32)))
            shared = {"mode": 0, "uncompressedDataPath": ply, "compressedStreamPath": scratch / "x.bin", **gpcc.OCTREE}
            logs = [gpcc.tmc3(shared | each)[0] for each in ({}, planar, {"geomTreeType": 1})]
            rival = min(gpcc.coded_bytes(log, "positions") for log in logs)
            rows.append((path.name, len(cells), [rival, *free_sizes(cells)]))
    print_sizes(["G-PCC, bits a point", ".pcac", ".pcac, shuffled first"], rows)


TABLES = {"laz": laz_sizes, "xz": xz_sizes, "draco": draco_sizes, "gpcc": gpcc_sizes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(TABLES)}; all by default")
    arguments = parser.parse_args()
    every = {path: pcac.read(path) for path in sorted(arguments.folder.iterdir())}
    clouds = {path: cloud for path, cloud in every.items() if len(cloud) >= LEAST_POINTS}
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.tables or TABLES:
            TABLES[name](clouds, Path(scratch))


if __name__ == "__main__":
    main()
