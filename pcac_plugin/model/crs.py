"""A cloud's coordinate system. Its metadata states it under "crs", or else among the records of its LAS header.

The value is WKT, {"geotiff": ...} for GeoTIFF keys, or anything else that pyproj takes, such as "EPSG:32610".
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pcac_plugin.model import geotiff

if TYPE_CHECKING:
    import pyproj

LAS_USER = "LASF_Projection"
LAS_WKT = 2112
_LAS_RECORD_LISTS = ("vlrs", "evlrs")


def of(metadata: Mapping[str, Any]) -> Any:
    """The coordinate system as it is stated, or None. A "crs" key comes first, even if it is None or empty."""
    if "crs" in metadata:
        return storable(metadata)["crs"] or None
    records = [record for records in _las_records(metadata).values() for record in records]
    found = {record["id"]: record["data"] for record in records if record["user"] == LAS_USER}
    if b"[" in (wkt := found.get(LAS_WKT, b"").rstrip(b"\0")):
        return wkt.decode(errors="surrogateescape")
    return geotiff.from_tags(found)


def removed(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata without its coordinate system, in any form."""
    rest = {key: value for key, value in metadata.items() if key != "crs"}
    for key, records in _las_records(metadata).items():
        rest["las"] = rest["las"] | {key: [record for record in records if not is_in(record)]}
    return rest


def storable(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata with WKT in place of a coordinate system that is an object, such as pyproj's or rasterio's."""
    stated: Any = metadata.get("crs")
    return {**metadata, "crs": stated.to_wkt()} if hasattr(stated, "to_wkt") else dict(metadata)


def is_in(record: Mapping[str, Any]) -> bool:
    """Whether a LAS record states a coordinate system. libLAS keeps a second copy of the WKT."""
    return record["user"] == LAS_USER or (record["user"], record["id"]) == ("liblas", LAS_WKT)


def parse(metadata: Mapping[str, Any]) -> pyproj.CRS | None:
    """The coordinate system, or None if there is none that pyproj understands."""
    return None if (stated := of(metadata)) is None else _projections().interpret(stated)


def describe(metadata: Mapping[str, Any]) -> dict[str, Any] | None:
    """The coordinate system's "name", "epsg" code and "wkt", or None if there is none. The last two may be None.

    A horizontal and a vertical system that have no code as a pair give the horizontal one's.
    """
    if (stated := of(metadata)) is None:
        return None
    if (system := _projections().interpret(stated)) is None:
        return {"name": _stated_name(stated), "epsg": None, "wkt": stated if is_wkt(stated) else None}
    codes = map(_projections().epsg_code, [system, *system.sub_crs_list[:1]])
    code = next(filter(None, codes), None)
    return {"name": system.name, "epsg": code, "wkt": to_wkt(stated)}


def same(metadata: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two clouds have one coordinate system, however each spells it, or both have none."""
    if of(metadata) == of(other):
        return True
    first, second = parse(metadata), parse(other)
    if first is None or second is None:
        return False
    code = _projections().epsg_code(first)
    return first.equals(second, ignore_axis_order=True) or (
        code is not None and code == _projections().epsg_code(second)
    )


def is_wkt(stated: Any) -> bool:
    return isinstance(stated, str) and stated.rstrip().endswith("]")


def to_wkt(stated: Any) -> str | None:
    """A stated system as WKT, or None if it is not understood."""
    if is_wkt(stated):
        return stated
    return None if (system := _projections().interpret(stated)) is None else _projections().to_wkt(system)


def to_geotiff(stated: Any) -> geotiff.Tags:
    """A stated system as GeoTIFF keys. Empty unless it has that form or an EPSG code."""
    if tags := geotiff.to_tags(stated):
        return tags
    return {} if (system := _projections().interpret(stated)) is None else _projections().tags_for(system)


def _projections() -> ModuleType:
    return importlib.import_module("pcac_plugin.model.projections")


def _las_records(metadata: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    facts = metadata.get("las")
    return {key: facts[key] for key in _LAS_RECORD_LISTS if key in facts} if isinstance(facts, dict) else {}


def _stated_name(stated: Any) -> str:
    if tags := geotiff.to_tags(stated):
        return geotiff.citation(tags)
    quoted = re.search(r'"([^"]*)"', stated) if is_wkt(stated) else None
    return quoted[1] if quoted else str(stated)
