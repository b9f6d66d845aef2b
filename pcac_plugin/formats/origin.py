"""The format that a cloud came from, and so the one that it goes back to."""

from __future__ import annotations

from typing import Any

from pcac_plugin.formats import WRITABLE, ros, suffix_of
from pcac_plugin.model.cloud import Cloud

# By the key of the facts that a reader leaves in the metadata, where those do not state a suffix.
_SUFFIXES = {"las": ".laz", "pcd": ".pcd", "e57": ".e57", "ptx": ".e57", "arrays": ".npy", "ros": ".mcap"}
_SWEEPS: dict[tuple[str, ...], str] = {("intensity",): ".bin", ("intensity", "ring"): ".pcd.bin"}


def original_suffix(cloud: Cloud, stem: str = "") -> str:
    """As far as the cloud's metadata tells, or a `stem` such as "a.pcd" of the file "a.pcd.pcac". Otherwise PLY's."""
    facts: dict[str, Any] = {key: value for key, value in cloud.metadata.items() if isinstance(value, dict)}
    if facts.get("ros", {}).get("folder"):
        return ros.BAG_FOLDER
    candidates = [suffix_of(stem), *(facts[key].get("suffix") for key in ("las", "text", "ros") if key in facts)]
    if "las" in facts and stem.lower().endswith(".copc"):  # release 1.0.0 kept no other sign of it
        candidates.append(".copc.laz")
    if "sweep" in facts:
        candidates.append(_SWEEPS.get(tuple(cloud.attributes)))
    if "entries" in facts.get("arrays", ()):
        candidates.append(".npz")
    candidates += [suffix for key, suffix in _SUFFIXES.items() if key in facts]
    return next((suffix for suffix in candidates if suffix in (*WRITABLE, *ros.SUFFIXES)), ".ply")
