"""What `.ci/platforms` runs on each platform, before and after its round trip through the command line."""

import platform
import sys
from pathlib import Path

import numpy as np
from conformance import frames, suite

import pcac_plugin as pcac


def check_vectors() -> None:
    cases = {name: (suite.package_outcome, entry["expect"]) for name, entry in suite.vectors().items()}
    for name, entry in suite.vectors(suite.FRAMES_MANIFEST).items():
        cases[name] = frames.package_outcome, entry["expect"]
    if np.dtype(np.longdouble).itemsize != 16:  # as on Windows, where the format lets a reader refuse the type
        cases["edge/long-double.pcac"] = suite.package_outcome, {"error": "unsupported"}
    wrong = [name for name, (outcome, expected) in cases.items() if outcome(suite.read(name)) != expected]
    print(f"{platform.system()} {platform.machine()}: {len(cases) - len(wrong)} of {len(cases)} vectors are right")
    assert not wrong, wrong


def check_writing(original: str) -> None:
    """Write a file, overwrite it twice, append to a file of frames, and leave `original` for the command line."""
    folder = Path(original).parent
    steps = np.random.default_rng(0).integers(-50, 60, (5000, 3))
    colors = np.abs(steps).astype(np.uint8)
    cloud, path = pcac.Cloud(steps.cumsum(axis=0) * 0.01, {"colors": colors}), folder / "naïve.pcac"
    for effort in "instant", "default":
        pcac.write(path, cloud, effort=effort)
        assert suite.outcome_of(pcac.read(path)) == suite.outcome_of(cloud), effort
    pcac.write(path, pcac.read(path), q=8)
    assert 0 < np.abs(pcac.read(path).attributes["colors"].astype(int) - colors).mean() < 8
    assert list(folder.iterdir()) == [path]

    for mode in "w", "a":
        with pcac.open_frames(folder / "frames.pcac", mode, effort="instant") as recording:
            recording.append(cloud)
    with pcac.open_frames(folder / "frames.pcac") as recording:
        assert list(map(suite.outcome_of, recording)) == [suite.outcome_of(cloud)] * 2
    print("writing, overwriting and appending are right")
    pcac.write(original, cloud)


def check_restored(original: str, restored: str) -> None:
    assert suite.outcome_of(pcac.read(restored)) == suite.outcome_of(pcac.read(original))
    print("the round trip through the command line is right")


if __name__ == "__main__":
    {"vectors": check_vectors, "writing": check_writing, "restored": check_restored}[sys.argv[1]](*sys.argv[2:])
