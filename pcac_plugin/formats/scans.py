"""Several laser scans as one cloud, for the formats that hold them apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pcac_plugin.model.cloud import Cloud

NUMBER = "scan"  # the attribute that tells which scan a point is of


class Pose(NamedTuple):
    """Where a scanner stood: it takes points from the scanner's frame to the common one."""

    rotation: np.ndarray
    translation: np.ndarray

    @property
    def turns(self) -> bool:
        return not np.array_equal(self.rotation, np.eye(3))

    def place(self, scan: Cloud) -> None:
        """Move a scan to the common frame. A scan that is there already keeps its bits."""
        with np.errstate(all="ignore"):
            if self.turns:
                scan.positions = scan.positions @ self.rotation.T
                if (normals := scan.attributes.get("normals")) is not None:
                    scan.attributes["normals"] = normals @ self.rotation.T
            if self.translation.any():
                scan.positions = scan.positions + self.translation


class Merger:
    """Gives the points of several scans the same attributes and types, from an example of each scan."""

    def __init__(self, examples: Sequence[Cloud]) -> None:
        self._scan_count = len(examples)
        self._positions = np.result_type(*{example.positions.dtype for example in examples})
        self._empty: dict[str, np.ndarray] = {}
        for example in examples:
            for name, values in example.attributes.items():
                self._empty[name] = np.concatenate([self._empty.get(name, values[:0]), values[:0]])

    def conform(self, scan: Cloud, number: int) -> Cloud:
        """The points with zeros for what their scan lacks, and with its number if there are others."""
        attributes = {
            name: scan.attributes[name].astype(empty.dtype, copy=False)
            if name in scan.attributes
            else np.zeros((len(scan), *empty.shape[1:]), empty.dtype)
            for name, empty in self._empty.items()
        }
        if self._scan_count > 1:
            attributes[NUMBER] = np.full(len(scan), number, np.min_scalar_type(self._scan_count - 1))
        return Cloud(scan.positions.astype(self._positions, copy=False), attributes)


def has_intensity_limits(cloud: Cloud) -> bool:
    """Whether the cloud has intensities, and the scans that they come from state their limits."""
    if "intensity" not in cloud.attributes or cloud.attributes["intensity"].ndim > 1:
        return False
    limits = _intensity_limits(cloud.metadata)
    numbers = cloud.attributes.get(NUMBER, np.zeros(1, int))
    return numbers.dtype.kind in "iu" and numbers.max(initial=0) < len(limits)


def relative_intensity(cloud: Cloud, metadata: Mapping[str, Any]) -> np.ndarray:
    """Intensities from 0 at their scan's lower limit to 1 at its upper one."""
    low, high = np.take(_intensity_limits(metadata), cloud.attributes.get(NUMBER, 0), axis=0, mode="clip").T
    with np.errstate(all="ignore"):
        return np.fmin(np.fmax((cloud.attributes["intensity"] - low) / (high - low), 0), 1)


def _intensity_limits(metadata: Mapping[str, Any]) -> list[list[float]]:
    """Those of each scan. PTX has intensities from 0 to 1."""
    facts = metadata.get("e57") or metadata.get("ptx")
    scans = facts.get("scans", ()) if isinstance(facts, dict) else ()
    return [scan.get("intensity_limits", [0.0, 1.0]) for scan in scans]
