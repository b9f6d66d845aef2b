"""What `.ci/platforms` runs on each platform, before and after its round trip through the command line."""

import platform
import sys
from pathlib import Path

import numpy as np
from conformance import suite

import pcac_plugin as pcac


def check_library(folder: Path) -> None:
    """Decode every vector, write at each effort over the same file, and leave a LAZ for the command line."""
    vectors = suite.vectors()
    if np.dtype(np.longdouble).itemsize != 16:  # as on Windows, where the format lets a reader refuse the type
        vectors["edge/long-double.pcac"]["expect"] = {"error": "unsupported"}
    wrong = [name for name, entry in vectors.items() if suite.package_outcome(suite.read(name)) != entry["expect"]]
    print(f"{platform.system()} {platform.machine()}: {len(vectors) - len(wrong)} of {len(vectors)} vectors are right")
    assert not wrong, wrong

    voxels, path = pcac.decode(suite.read("ordinary/voxels-default.pcac")), folder / "naïve.pcac"
    for effort in "instant", "fast", "default", "best":
        pcac.write(path, voxels, effort=effort)
        assert suite.outcome_of(pcac.read(path)) == suite.outcome_of(voxels), effort
    pcac.write(path, pcac.read(path), q=8)
    assert pcac.read(path).attributes["colors"].shape == voxels.attributes["colors"].shape
    assert list(folder.iterdir()) == [path]
    print("writing and overwriting are right")

    steps = np.random.default_rng(0).integers(-50, 60, (5000, 3))
    intensity = np.abs(steps[:, 0]).astype(np.uint16)
    pcac.write(folder / "original.laz", pcac.Cloud(steps.cumsum(axis=0) * 0.01, {"intensity": intensity}))


def check_restored(folder: Path) -> None:
    original, restored = (suite.outcome_of(pcac.read(folder / name)) for name in ("original.laz", "restored.laz"))
    assert restored == original
    print("the round trip through the command line is right")


if __name__ == "__main__":
    {"library": check_library, "restored": check_restored}[sys.argv[1]](Path(sys.argv[2]))
