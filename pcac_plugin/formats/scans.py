"""Several laser scans as one cloud, for the formats that hold them apart."""

from __future__ import annotations

import numpy as np

from pcac_plugin.model.cloud import Cloud


def place(scan: Cloud, rotation: np.ndarray, translation: np.ndarray) -> None:
    """Move a scan from its scanner's frame to the common one. A scan that is there already keeps its bits."""
    with np.errstate(all="ignore"):
        if not np.array_equal(rotation, np.eye(3)):
            scan.positions = scan.positions @ rotation.T
            if (normals := scan.attributes.get("normals")) is not None:
                scan.attributes["normals"] = normals @ rotation.T
        if translation.any():
            scan.positions = scan.positions + translation


def merge(scans: list[Cloud]) -> Cloud:
    """One scan after another, numbered in the attribute "scan". What a scan lacks is zero in it."""
    if len(scans) < 2:
        return scans[0] if scans else Cloud(np.empty((0, 3)))
    examples = {name: values for scan in scans for name, values in scan.attributes.items()}
    attributes = {
        name: np.concatenate(
            [scan.attributes.get(name, np.zeros((len(scan), *example.shape[1:]), example.dtype)) for scan in scans]
        )
        for name, example in examples.items()
    }
    numbers = np.arange(len(scans), dtype=np.min_scalar_type(len(scans) - 1))
    attributes["scan"] = np.repeat(numbers, [len(scan) for scan in scans])
    return Cloud(np.concatenate([scan.positions for scan in scans]), attributes)
