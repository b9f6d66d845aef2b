"""Coordinate systems between formats: WKT text, or {"geotiff": ...} where a LAS file has GeoTIFF keys alone."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

LAS_USER = "LASF_Projection"
LAS_WKT = 2112
_GEOTIFF_TAGS = (34735, 34736, 34737)


def of(metadata: Mapping[str, Any]) -> Any:
    """The cloud's coordinate system, or None. A "crs" key comes before a LAS header's records."""
    if metadata.get("crs"):
        return metadata["crs"]
    facts = metadata.get("las")
    records = [*facts.get("vlrs", ()), *facts.get("evlrs", ())] if isinstance(facts, dict) else []
    found = {record["id"]: record["data"] for record in records if record["user"] == LAS_USER}
    if wkt := found.get(LAS_WKT, b"").rstrip(b"\0"):
        return wkt.decode(errors="surrogateescape")
    if any(found.get(_GEOTIFF_TAGS[0], b"")[8:]):  # keys follow a head of 8 bytes
        return {"geotiff": {str(tag): found[tag].hex() for tag in _GEOTIFF_TAGS if tag in found}}
    return None


def is_in(record: Mapping[str, Any]) -> bool:
    """Whether a LAS record states a coordinate system. libLAS keeps a second copy of the WKT."""
    return record["user"] == LAS_USER or (record["user"], record["id"]) == ("liblas", LAS_WKT)


def to_las(crs: Any) -> list[dict[str, Any]]:
    """The LAS records that state a coordinate system; none if it is in neither form, such as "EPSG:2992"."""
    found = {}
    if isinstance(crs, str) and crs.rstrip().endswith("]"):
        found = {LAS_WKT: crs.encode(errors="surrogateescape") + b"\0"}
    elif isinstance(crs, dict):
        with contextlib.suppress(KeyError, AttributeError, TypeError, ValueError):
            tags = {str(tag): tag for tag in _GEOTIFF_TAGS}
            found = {tags[tag]: bytes.fromhex(data) for tag, data in crs["geotiff"].items()}
    return [{"user": LAS_USER, "id": tag, "description": "", "data": data} for tag, data in found.items()]
