"""What a mean PSNR hides: the seams between chunks, and what is lost when a cloud is read and written again.

`python -m benchmarks.appearance CLOUD...`, for voxel clouds with 8-bit colours.
"""

from __future__ import annotations

import argparse
import io
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import pcac_plugin as pcac
from benchmarks.scores import print_table
from pcac_plugin.analysis.metrics import color_psnr

SEAM_Q, RECODING_Q = 128, 16
CYCLES = (1, 2, 5, 20)


def seam_steps(cloud: pcac.Cloud) -> list[str]:
    """The mean step in brightness between voxels that share a face: across a cut, and within a chunk."""
    data = pcac.encode(cloud, q=SEAM_Q, keep_order=False)
    with pcac.open(io.BytesIO(data)) as reader:
        decoded, counts = reader.read(), [len(chunk) for chunk in reader.batches()]
    pairs = KDTree(decoded.positions).query_pairs(1, output_type="ndarray")
    steps = np.abs(np.diff(decoded.attributes["colors"].mean(axis=1)[pairs]))
    is_across = np.diff(np.repeat(np.arange(len(counts)), counts)[pairs]) != 0
    return [f"{steps[chosen].mean():.2f}" if chosen.any() else "" for chosen in (is_across, ~is_across)]


def recoding(cloud: pcac.Cloud) -> list[str]:
    """Luma PSNR after each of CYCLES, and how far the mean level has moved after the last."""
    original, psnrs = cloud.attributes["colors"], []
    for cycle in range(1, CYCLES[-1] + 1):
        cloud = pcac.decode(pcac.encode(cloud, q=RECODING_Q))
        if cycle in CYCLES:
            psnrs.append(f"{color_psnr(original, cloud.attributes['colors'], 255).y:.1f}")
    return [*psnrs, f"{cloud.attributes['colors'].mean() - original.mean():+.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clouds", type=Path, nargs="+")
    clouds = {path.stem: pcac.read(path) for path in parser.parse_args().clouds}
    print_table(
        ["Cloud", "Step across a cut", "Step elsewhere", *(f"dB after {cycle}" for cycle in CYCLES), "Drift"],
        [[name, *seam_steps(cloud), *recoding(cloud)] for name, cloud in clouds.items()],
    )


if __name__ == "__main__":
    main()
