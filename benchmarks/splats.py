"""Gaussian splats against SPZ and SOG: size at equal render PSNR, exact storage, and speed.

    python -m benchmarks.splats quality SCENE... [--peers JSON]
    python -m benchmarks.splats exact FILE...
    python -m benchmarks.splats speed SCENE

SPZ files are written here, by Niantic's code. The JSON gives, by a scene's name and then "sog", the bytes a splat and
the PSNR from the corners of a file that splat-transform wrote.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import pcac_plugin as pcac
from benchmarks import usage
from benchmarks.scores import print_table
from pcac_plugin.analysis.splat_views import image_psnr
from pcac_plugin.model.splats import Splats, visible
from pcac_plugin.numerics.splatting import Pinhole, draw

QS = 0.5, 1, 2, 4, 8, 16
NAMED_QS = 1, 4, 16
PIXELS, FOCAL_PIXELS = 512, 256 / np.tan(np.radians(25))
CORNERS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(3)
MILLION, THREADS = 1_000_000, 2


def camera(eye: np.ndarray, ahead: np.ndarray, near: float) -> Pinhole:
    right = np.cross([0, 1, 0], ahead)
    right /= np.linalg.norm(right)
    return Pinhole(eye, np.array([right, np.cross(ahead, right), ahead]), FOCAL_PIXELS, PIXELS, PIXELS, near)


def camera_sets(splats: Splats) -> dict[str, list[Pinhole]]:
    """From a cube's corners, four far and four close; from random places outside; and from random places inside."""
    opaque = splats.positions[splats.logits >= np.median(splats.logits)]
    centre = np.median(opaque, axis=0)
    radius = np.quantile(distances := np.linalg.norm(opaque - centre, axis=1), 0.9)
    bulk = opaque[distances <= radius]
    corners = [camera(centre + 2.2 * radius * out, -out, radius / 10) for out in CORNERS]
    for out in -CORNERS:
        surface = np.median(bulk[bulk @ out >= np.quantile(bulk @ out, 0.7)], axis=0)
        corners.append(camera(surface + 0.7 * radius * out, -out, radius / 10))
    ways = np.random.default_rng(18).standard_normal((3, 6, 3))
    ways /= np.linalg.norm(ways, axis=2, keepdims=True)
    ranges = np.linspace(1.2, 3, 6) * radius
    outside = [camera(centre + reach * out, -out, radius / 10) for reach, out in zip(ranges, ways[0], strict=True)]
    inside = [
        camera(centre + radius / 2 * out, ahead, radius / 20) for out, ahead in zip(ways[1], -ways[1], strict=True)
    ]
    return {"corners": corners, "outside": outside, "inside": inside}


def scorer(cloud: pcac.Cloud) -> Callable[[pcac.Cloud], list[float]]:
    """What gives a copy's mean PSNR in each set of views."""
    original = Splats.of(visible(cloud))
    sets = [[(each, draw(original, each)) for each in cameras] for cameras in camera_sets(Splats.of(cloud)).values()]

    def score(copy: pcac.Cloud) -> list[float]:
        splats = Splats.of(visible(copy))
        return [float(np.mean([image_psnr(image, draw(splats, each)) for each, image in views])) for views in sets]

    return score


def quality(paths: list[Path], peers: dict[str, dict[str, list[float]]], folder: Path) -> None:
    named, shares = [], []
    for path in paths:
        cloud = pcac.read(path)
        score, files = scorer(cloud), [pcac.encode(cloud, splat_q=q) for q in QS]
        sizes = np.array([len(file) for file in files]) / len(cloud)
        psnrs = np.array([score(pcac.decode(file)) for file in files])
        pcac.write(folder / "a.spz", cloud, drop="all")
        spz_size, spz_psnrs = (folder / "a.spz").stat().st_size / len(cloud), score(pcac.read(folder / "a.spz"))
        rivals = [(spz_size, spz_psnrs[views], views) for views in range(3)]
        rivals.append((*peers.get(path.stem, {}).get("sog", (np.nan, np.nan)), 0))
        shares.append([size_at(psnr, psnrs[:, views], sizes) / size for size, psnr, views in rivals])
        points = [*((sizes[QS.index(q)], psnrs[QS.index(q), 0]) for q in NAMED_QS), *(rivals[at][:2] for at in (0, 3))]
        named.append([f"{path.stem}, {len(cloud):,}", *(f"{size:.2f} B, {psnr:.1f} dB" for size, psnr in points)])
    print_table(["Scene, splats", *(f"`splat_q={q}`" for q in NAMED_QS), "SPZ", "SOG"], named)
    rows = zip([*(path.stem for path in paths), "Mean"], [*shares, np.mean(shares, axis=0)], strict=True)
    heading = ["Size at the PSNR of", "SPZ, corners", "SPZ, outside", "SPZ, inside", "SOG, corners"]
    print_table(heading, [[name, *(f"{share:.0%}" for share in row)] for name, row in rows])


def size_at(psnr: float, psnrs: np.ndarray, sizes: np.ndarray) -> float:
    """Between two settings, or else that of the coarsest. NaN if even the finest falls short."""
    return float(np.exp(np.interp(psnr, psnrs[::-1], np.log(sizes[::-1]), right=np.nan)))


def exact(paths: list[Path]) -> None:
    rows = []
    for path in paths:
        cloud, size = pcac.read(path), path.stat().st_size
        kept, free = (pcac.encode(cloud, keep_order=keep) for keep in (True, False))
        assert pcac.compare(cloud, pcac.decode(kept)).identical
        rows.append([path.name, f"{size / len(cloud):.2f}", f"{len(kept) / size:.1%}", f"{len(free) / size:.1%}"])
    print_table(["File", "Bytes a splat", "As .pcac", "In any order"], rows)


def million(cloud: pcac.Cloud) -> pcac.Cloud:
    """Copies of a scene side by side, with noise on their harmonics, which also fills those up to degree 3."""
    rng, indices = np.random.default_rng(0), np.arange(MILLION)
    copies, whole = indices // len(cloud), cloud.take(indices % len(cloud))
    side, across = np.ptp(np.percentile(cloud.positions, (2, 98), axis=0), axis=0), round(copies[-1] ** 0.5)
    whole.positions += (side * np.c_[copies % across, 0 * copies, copies // across]).astype(np.float32)
    harmonics = rng.standard_normal((MILLION, 15, 1), np.float32) * 0.04 + np.zeros(3, np.float32)
    harmonics += rng.standard_normal(harmonics.shape, np.float32) * 0.015
    if (own := whole.attributes.get("f_rest")) is not None:
        harmonics[:, : own.shape[1]] += own
    whole.attributes["f_rest"] = harmonics
    return whole


def speed(path: Path, folder: Path) -> None:
    cloud, target, rows = million(pcac.read(path)), folder / "a.pcac", []
    pcac.decode(pcac.encode(cloud.take(slice(999)), splat_q=4))
    for q in NAMED_QS:
        written = usage.of_call(lambda q=q: pcac.write(target, cloud, splat_q=q, threads=THREADS))
        read = usage.of_call(lambda: pcac.read(target, threads=THREADS))
        rows.append([f"`splat_q={q}`", f"{target.stat().st_size / MILLION:.1f}", *map(_times, (written, read))])
    print_table(["Setting", "Bytes a splat", "`write`", "`read`"], rows)
    pcac.write(folder / "a.ply", cloud)
    encoded = usage.of_pcac("encode", folder / "a.ply", target, "--splat-q", 4, "--threads", THREADS, "--force")
    decoded = usage.of_pcac("decode", target, folder / "a.ply", "--threads", THREADS, "--force")
    commands = {"`pcac encode --splat-q 4`": encoded, "`pcac decode`": decoded}
    rows = [[name, _times(each), f"{each.peak_bytes / 1e6:,.0f} MB"] for name, each in commands.items()]
    print_table(["Command, with a PLY", "Time", "Peak memory"], rows)


def _times(used: usage.Usage) -> str:
    return f"{used.seconds:.1f} s ({used.cpu_seconds:.1f} s of CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["quality", "exact", "speed"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--peers", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "quality":
            quality(arguments.paths, json.loads(arguments.peers.read_text()) if arguments.peers else {}, Path(folder))
        elif arguments.what == "exact":
            exact(arguments.paths)
        else:
            speed(arguments.paths[0], Path(folder))


if __name__ == "__main__":
    main()
