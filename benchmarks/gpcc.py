"""G-PCC, the peer: MPEG's `tmc3` (TMC13 v23) under the common test conditions for lossless geometry.

The environment variable TMC3 names the program. `python -m benchmarks.gpcc FOLDER POINTS.json` records its sizes and
PSNR on a folder of voxelised clouds, so that later comparisons of size need not run it.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pcac_plugin as pcac
from benchmarks.scores import RatePoint
from pcac_plugin.analysis.metrics import Psnr

QPS = (22, 28, 34, 40, 46)  # their steps are those of q = 8, 16, 32, 64 and 128
LOSSLESS_QP = 4

OCTREE = {
    "positionQuantizationScale": 1,
    "mergeDuplicatedPoints": 0,
    "trisoupNodeSizeLog2": 0,
    "neighbourAvailBoundaryLog2": 8,
    "intra_pred_max_node_size_log2": 6,
    "inferredDirectCodingMode": 1,
    "maxNumQtBtBeforeOt": 4,
    "minQtbtSizeLog2": 0,
    "planarEnabled": 0,
    "planarModeIdcmUse": 0,
}
RAHT = {"transformType": 0, "rahtPredictionSearchRange": 50000, "qpChromaOffset": -1}
PREDICTING = {
    "transformType": 1,
    "colourMatrix": 8,  # YCgCo-R, which is reversible
    "levelOfDetailCount": 12,
    "numberOfNearestNeighborsInPrediction": 3,
    "adaptivePredictionThreshold": 64,
    "intraLodPredictionSkipLayers": 0,
    "interComponentPredictionEnabled": 0,
    "qpChromaOffset": 0,
}


class Run(NamedTuple):
    """One encode and decode. Times are those of the whole process, PLY included; `tmc3` has one thread."""

    geometry_bpp: float
    color: RatePoint
    encode_seconds: float
    decode_seconds: float


class Sizes(NamedTuple):
    """A codec's results on one cloud."""

    geometry_bpp: float
    lossless_bpp: float
    lossy: list[RatePoint]


def run(ply: Path, qp: int | None = None, transform: Mapping[str, int] = RAHT) -> Run:
    """Code a voxelised colour PLY by `transform` at `qp`, or without loss, and check what comes back."""
    color = PREDICTING | {"qp": LOSSLESS_QP} if qp is None else {**transform, "qp": qp}
    with tempfile.TemporaryDirectory() as folder:
        decoded = Path(folder, "decoded.ply")
        shared = {"compressedStreamPath": Path(folder, "coded.bin"), "convertPlyColourspace": 1}
        log, encode_seconds = tmc3(
            {"mode": 0, "uncompressedDataPath": ply, **shared, **OCTREE, **color}
            | {"bitdepth": 8, "attrOffset": 0, "attrScale": 1, "attribute": "color"}  # "attribute" must come last
        )
        _, decode_seconds = tmc3({"mode": 1, **shared, "reconstructedDataPath": decoded, "outputBinaryPly": 1})
        result = pcac.compare(ply, decoded)
    if result.psnr is None or result.position_max > 0 or (qp is None and min(result.psnr) < float("inf")):
        raise RuntimeError(f"G-PCC did not return {ply} as asked: {result}")
    geometry_bpp, color_bpp = (8 * coded_bytes(log, part) / result.points[0] for part in ("positions", "colors"))
    return Run(geometry_bpp, RatePoint(color_bpp, result.psnr), encode_seconds, decode_seconds)


def tmc3(options: Mapping[str, object]) -> tuple[str, float]:
    """Run the program, and return what it printed and the seconds that it took."""
    if "TMC3" not in os.environ:
        raise SystemExit("Set TMC3 to the tmc3 program, built from github.com/MPEGGroup/mpeg-pcc-tmc13.")
    arguments = [f"--{name}={value}" for name, value in options.items()]
    started = time.perf_counter()
    log = subprocess.check_output([os.environ["TMC3"], *arguments], text=True)
    return log, time.perf_counter() - started


def coded_bytes(log: str, part: str) -> int:
    """The size of "positions" or "colors" over all slices. Parameter sets are not counted against G-PCC."""
    return sum(int(size) for size in re.findall(part + r" bitstream size (\d+)", log))


def sizes(lossless: Run, lossy: list[Run]) -> Sizes:
    """The sizes that a set of runs reached."""
    return Sizes(lossless.geometry_bpp, lossless.color.bpp, [each.color for each in lossy])


def load_sizes(path: Path) -> dict[str, Sizes]:
    """Recorded results, by the cloud's file name without its suffix."""
    return {
        name: Sizes(
            entry["lossless"]["geometry_bpp"],
            entry["lossless"]["colour_bpp"],
            [RatePoint(point["colour_bpp"], Psnr(*point["psnr"])) for point in entry["raht"]],
        )
        for name, entry in json.loads(path.read_text()).items()
    }


def save_sizes(path: Path, results: Mapping[str, Sizes]) -> None:
    """Write the file that `load_sizes` reads."""
    entries = {
        name: {
            "lossless": {"geometry_bpp": found.geometry_bpp, "colour_bpp": found.lossless_bpp},
            "raht": [{"colour_bpp": point.bpp, "psnr": point.psnr} for point in found.lossy],
        }
        for name, found in results.items()
    }
    path.write_text(json.dumps(entries, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    clouds = sorted(arguments.folder.glob("*.ply"))
    save_sizes(arguments.output, {ply.stem: sizes(run(ply), [run(ply, qp) for qp in QPS]) for ply in clouds})


if __name__ == "__main__":
    main()
