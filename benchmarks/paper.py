"""The paper profile against the paper's own tables (docs/paper.md).

`python -m benchmarks.paper FOLDER [SECTION...]`, where FOLDER holds the three 8i frames. "frames" needs TMC3.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np

import pcac_plugin as pcac
from benchmarks import gpcc, usage
from benchmarks.paper_ablations import SequentialCoder, kd_tree_blocks, octree_blocks
from benchmarks.scores import RatePoint, bd_rate, print_table
from pcac_plugin.analysis.metrics import color_psnr
from pcac_plugin.coders.paper import blocks, coder, references, symbols
from pcac_plugin.coders.paper.search import rate_distortion_cost
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.container.header import LossyColor
from pcac_plugin.numerics.graph.laplacian import learn_weights

FRAMES = ("longdress_vox10_1300", "loot_vox10_1200", "redandblack_vox10_1550")
STEPS = (8.0, 16.0, 32.0, 64.0, 128.0)
SEQUENTIAL_STEPS = {True: (4.0, *STEPS), False: (1.5, 3.0, 6.0, 12.0, 24.0)}  # with and without a transform
TIMED_STEP = 8.0  # the slowest for the paper profile
SWEPT_STEPS = (16.0, 32.0, 64.0)  # one for each frame
SWEPT_RADII = (1, *np.arange(1.5, 8, 0.5).tolist(), *range(8, 17), 18, 20, 24, 32, 48, 64, 96, 128, 177)
CROP = 3, 16384  # patches, and points in each
LIFTING = {
    "transformType": 2,
    "numberOfNearestNeighborsInPrediction": 3,
    "levelOfDetailCount": 12,
    "lodDecimator": 0,
    "adaptivePredictionThreshold": 64,
    "qpChromaOffset": 0,
}

Change = tuple[object, str, object]  # a module, one of its names, and the value to give it
NO_GEOMETRY: Change = blocks, "GEOMETRY_WEIGHT", 0.0
OWN_COLORS: Change = coder, "FIT_ROUNDS", 0
ROUNDING: Change = symbols, "RATE_WEIGHT", 0.0
UNSCALED: Change = blocks, "SIGNAL_SCALE", 1.0
NO_TRANSFORM: Change = (
    blocks,
    "fourier_bases",
    lambda points, *_: np.tile(np.eye(points.shape[1], dtype=np.float32), (len(points), 1, 1)),
)
CHOICES: dict[str, list[Change]] = {
    "No geometric term": [NO_GEOMETRY],
    "Signal in 0..255": [UNSCALED],
    "Signal in 0..1": [(blocks, "SIGNAL_SCALE", 1 / 255)],
    "Signal in 0..1, no geometric term": [(blocks, "SIGNAL_SCALE", 1 / 255), NO_GEOMETRY],
    "No learning: the geometric term alone": [(blocks, "SIGNAL_SCALE", 0.0)],
    "One round of eqs. 15 and 17": [(blocks, "learn_weights", functools.partial(learn_weights, max_rounds=1))],
    "References keep their own colours": [OWN_COLORS],
    "Reference step halved": [(coder, "REFERENCE_STEPS", (1.0, 0.75, 0.75))],
    "Rounding to nearest": [ROUNDING],
    "Blocks of up to 64": [(blocks, "MAX_BLOCK_POINTS", 64)],
    "References within 3r": [(references, "REACH", 3.0)],
    "Literal: 0..255, own colours, rounding, no geometric term": [UNSCALED, OWN_COLORS, ROUNDING, NO_GEOMETRY],
}


def frames(folder: Path) -> None:
    """Table 1: whole frames through `encode` and `decode`, search included."""
    sizes, curves = [], []
    for name in FRAMES:
        ply = folder / f"{name}.ply"
        cloud = pcac.read(ply)
        ours, radii = zip(*(_through_a_file(cloud, q, None) for q in STEPS), strict=True)
        with _changed([NO_GEOMETRY]):
            strict = [_through_a_file(cloud, q, r)[0] for q, r in zip(STEPS, radii, strict=True)]
        raht = [gpcc.run(ply, qp).color for qp in gpcc.QPS]
        lifting = [gpcc.run(ply, qp, LIFTING).color for qp in gpcc.QPS]
        rates = _bd_rates(raht, ours), _bd_rates(lifting, ours), _bd_rates(raht, strict)
        sizes.append([name, *rates])
        curves.append([name, *(f"{p.bpp:.3f}, {p.psnr.y:.2f}, {r:g}" for p, r in zip(ours, radii, strict=True))])
    print_table(["Y / U / V BD-rate, %", "Against RAHT", "Against PLT", "Against RAHT, no geometric term"], sizes)
    print_table(["Bits a point, Y dB, r", *(f"q = {q:g}" for q in STEPS)], curves)


def speed(folder: Path) -> None:
    """Whole processes from PLY to PLY, beside G-PCC at the same step."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        coded, decoded = Path(scratch, "frame.pcac"), Path(scratch, "frame.ply")
        for name in FRAMES:
            ply = folder / f"{name}.ply"
            theirs = gpcc.run(ply, gpcc.QPS[STEPS.index(TIMED_STEP)])
            encoding = usage.of_pcac("encode", ply, coded, "-q", TIMED_STEP, "--profile", "paper", "--force")
            decoding = usage.of_pcac("decode", coded, decoded, "--force")
            pairs = (encoding, theirs.encode_seconds), (decoding, theirs.decode_seconds)
            cells = [
                f"{ours.seconds:.1f} s ({ours.cpu_seconds:.1f} s), {ours.seconds / peer:.1f}" for ours, peer in pairs
            ]
            rows.append([name, *cells, f"{max(encoding.peak_bytes, decoding.peak_bytes) / 1e6:.0f} MB"])
    print_table(["Wall (CPU) time, and times G-PCC's", "Encode", "Decode", "Peak memory"], rows)


def sweep(folder: Path) -> None:
    """The searched r against every r of a sweep, both costed on the whole frame."""
    rows = []
    for name, q in zip(FRAMES, SWEPT_STEPS, strict=True):
        cloud = pcac.read(folder / f"{name}.ply")
        points, rgb = _arrays(cloud)
        search, costs = pcac.search_radius(cloud, q), {}
        for r in dict.fromkeys([*SWEPT_RADII, search.r]):
            streams, decoded = coder.encode(points, rgb, _settings(q, r))
            costs[r] = rate_distortion_cost(rgb, decoded, sum(map(len, streams)), q)
        best = min(SWEPT_RADII, key=costs.__getitem__)
        rows.append([name, f"{q:g}", len(search.probes), search.r, best, f"{costs[search.r] / costs[best] - 1:+.2%}"])
    print_table(["Frame", "q", "Probes", "Searched r", "Best swept r", "Excess cost"], rows)


def ablations(folder: Path) -> None:
    """Table 2, on the crop of longdress. As there, a negative figure favours the full method."""
    crop = _crop(folder, FRAMES[0])
    ours, points = _curve(crop, _radii(crop)), _arrays(crop)[0]
    with _changed([NO_TRANSFORM]):
        curves = [_curve(crop, _radii(crop))]
    for partition, sizes in (octree_blocks, (4, 8)), (kd_tree_blocks, (16, 32)):
        coders = [SequentialCoder(points, partition(points, size)) for size in sizes]
        curves += [[_sequential(coders, crop, q, mode) for q in steps] for mode, steps in SEQUENTIAL_STEPS.items()]
    methods = "A: no transform", "B: octree", "C: octree, no transform", "D: k-d tree", "E: k-d tree, no transform"
    rates = [_bd_rates(ours, curve, inverse=True) for curve in curves]
    print_table(["Against", "Y / U / V BD-rate, %"], zip(methods, rates, strict=True))


def choices(folder: Path) -> None:
    """What changing each open choice costs, on the same crops and at the profile's own r."""
    columns = []
    for name in FRAMES:
        crop = _crop(folder, name)
        radii, column = _radii(crop), []
        ours = _curve(crop, radii)
        for changes in CHOICES.values():
            with _changed(changes):
                column.append(_bd_rates(ours, _curve(crop, radii), channels=1))
        columns.append(column)
    print_table(["Y BD-rate against the profile, %", *FRAMES], zip(CHOICES, *columns, strict=True))


def _through_a_file(cloud: pcac.Cloud, q: float, r: float | None) -> tuple[RatePoint, float]:
    data = pcac.encode(cloud, q=q, r=r, profile="paper")
    info, decoded = pcac.info(io.BytesIO(data)), pcac.decode(data)
    if not np.array_equal(decoded.positions, cloud.positions):
        raise RuntimeError("the positions did not come back")
    size_bytes = sum(stream.size_bytes for stream in info.streams if stream.field == "colors")
    return _rate_point(cloud, size_bytes, decoded.attributes["colors"]), info.r


def _crop(folder: Path, name: str) -> pcac.Cloud:
    points, rgb = _arrays(pcac.read(folder / f"{name}.ply"))
    rows = sample_patches(points, *CROP)
    return pcac.Cloud(points[rows], {"colors": rgb[rows]}, color_range=255)


def _arrays(cloud: pcac.Cloud) -> tuple[np.ndarray, np.ndarray]:
    return cloud.positions.astype(np.float64), cloud.attributes["colors"].astype(np.float32)


def _settings(q: float, r: float) -> LossyColor:
    return LossyColor("paper", q, float(r), 10.0, 5.0)


def _radii(crop: pcac.Cloud) -> list[float]:
    return [pcac.search_radius(crop, q).r for q in STEPS]


def _curve(crop: pcac.Cloud, radii: Sequence[float]) -> list[RatePoint]:
    (points, rgb), curve = _arrays(crop), []
    for lossy in map(_settings, STEPS, radii):
        streams, _ = coder.encode(points, rgb, lossy)
        curve.append(_rate_point(crop, sum(map(len, streams)), coder.decode(streams, points, lossy)))
    return curve


def _sequential(coders: Sequence[SequentialCoder], crop: pcac.Cloud, q: float, transform: bool) -> RatePoint:
    """The result of the block size that costs least."""
    rgb, lossy = _arrays(crop)[1], _settings(q, 4)
    results = [(each, *each.encode(rgb, lossy, transform)) for each in coders]
    best, data, _ = min(results, key=lambda result: rate_distortion_cost(rgb, result[2], len(result[1]), q))
    return _rate_point(crop, len(data), best.decode(data, lossy, transform))


def _rate_point(cloud: pcac.Cloud, size_bytes: int, decoded: np.ndarray) -> RatePoint:
    return RatePoint(8 * size_bytes / len(cloud), color_psnr(cloud.attributes["colors"], np.rint(decoded)))


def _bd_rates(
    anchor: Sequence[RatePoint], tested: Sequence[RatePoint], channels: int = 3, inverse: bool = False
) -> str:
    """One figure a channel, or n/a where the curves overlap too little. `inverse` scores the anchor instead."""
    cells = ["n/a"] * channels
    for channel in range(channels):
        with contextlib.suppress(ValueError):
            curves = ([(point.bpp, point.psnr[channel]) for point in curve] for curve in (anchor, tested))
            ratio = 1 + bd_rate(*curves) / 100
            cells[channel] = f"{100 * ((1 / ratio if inverse else ratio) - 1):+.1f}"
    return " / ".join(cells)


@contextlib.contextmanager
def _changed(changes: Sequence[Change]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for change in changes:
            stack.enter_context(mock.patch.object(*change))
        yield


def main() -> None:
    sections = {section.__name__: section for section in (speed, frames, sweep, ablations, choices)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="section", help=f"any of {', '.join(sections)}; all if none")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no section is called {unknown.pop()!r}")
    for name in arguments.sections or sections:
        sections[name](arguments.folder)


if __name__ == "__main__":
    main()
