"""GeoTIFF keys, in which LAS files before 1.4 state a coordinate system (OGC 19-008).

Three tags hold them: a directory of keys, and the doubles and the text that some keys point to.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyproj

Tags = dict[int, bytes]

_DIRECTORY, _DOUBLES, _TEXT = _TAGS = (34735, 34736, 34737)
_ENTRY = struct.Struct("<4H")  # key, tag that holds the value or 0, count, value or place; a head is as long
_EPSG_CODES = range(1024, 32767)

_MODEL, _CITATION = 1024, 1026
_GEOGRAPHIC, _GEOGRAPHIC_CITATION, _DATUM = 2048, 2049, 2050
_PROJECTED, _PROJECTED_CITATION, _PROJECTION, _METHOD, _UNIT = 3072, 3073, 3074, 3075, 3076
_VERTICAL, _VERTICAL_UNIT = 4096, 4099
_PROJECTED_MODEL, _GEOGRAPHIC_MODEL = 1, 2
_METRE = 9001

# PROJ's names for the methods that surveys use, and for their parameters.
_METHODS = {1: "tmerc", 8: "lcc", 9: "lcc", 10: "laea", 11: "aea", 16: "sterea", 18: "cass"}
_PARAMETERS = {
    "lat_1": (3078, 3081),  # a cone with one standard parallel has it at the origin
    "lat_2": (3079,),
    "lon_0": (3080, 3084, 3088),
    "lat_0": (3081, 3085, 3089),
    "x_0": (3082, 3086),
    "y_0": (3083, 3087),
    "k_0": (3092,),
}


def from_tags(tags: Mapping[int, bytes]) -> dict[str, Any] | None:
    """The value that metadata holds, or None if there are no keys."""
    if not any(tags.get(_DIRECTORY, b"")[_ENTRY.size :]):
        return None
    return {"geotiff": {str(tag): tags[tag].hex() for tag in _TAGS if tag in tags}}


def to_tags(stated: Any) -> Tags:
    """The inverse of `from_tags`. Empty for a coordinate system in another form."""
    try:
        return {tag: bytes.fromhex(stated["geotiff"][str(tag)]) for tag in _TAGS if str(tag) in stated["geotiff"]}
    except (KeyError, TypeError, ValueError):
        return {}


def tags_for(system: pyproj.CRS) -> Tags:
    """Keys that name a system by its EPSG codes. Empty if codes cannot say all of it."""
    keys = {}
    for part in system.sub_crs_list or [system]:
        if (code := part.to_epsg(min_confidence=100)) not in _EPSG_CODES or part.is_geocentric:
            return {}
        if part.is_vertical:
            keys[_VERTICAL] = code
        elif part.is_projected:
            keys |= {_MODEL: _PROJECTED_MODEL, _PROJECTED: code}
        else:
            keys |= {_MODEL: _GEOGRAPHIC_MODEL, _GEOGRAPHIC: code}
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, keys[key]) for key in sorted(keys))]
    return {_DIRECTORY: b"".join(_ENTRY.pack(*entry) for entry in entries)}


def citation(tags: Tags) -> str:
    """The name that the keys give their system."""
    keys = _keys(tags)
    names = (keys.get(key) for key in (_PROJECTED_CITATION, _CITATION, _GEOGRAPHIC_CITATION))
    return next((name for name in names if name and isinstance(name, str)), "unnamed")


def interpret(tags: Tags) -> pyproj.CRS | None:
    """The system that the keys define, or None if they leave it open or use a rare projection."""
    import pyproj

    keys = _keys(tags)
    if keys.get(_PROJECTED) in _EPSG_CODES:
        horizontal = _in_unit(pyproj.CRS.from_epsg(keys[_PROJECTED]), keys.get(_UNIT))
    elif keys.get(_MODEL) == _PROJECTED_MODEL or _METHOD in keys:
        horizontal = _own_projection(keys, citation(tags))
    else:
        horizontal = _geographic(keys)
    if horizontal is None or (vertical := _vertical(keys)) is None:
        return horizontal
    return pyproj.CRS(pyproj.crs.CompoundCRS(f"{horizontal.name} + {vertical.name}", [horizontal, vertical]))


def _keys(tags: Tags) -> dict[int, Any]:
    directory, keys = tags.get(_DIRECTORY, b"")[_ENTRY.size :], dict[int, Any]()
    for key, tag, count, value in _ENTRY.iter_unpack(directory[: len(directory) // _ENTRY.size * _ENTRY.size]):
        if tag == 0:
            keys[key] = value
        elif tag == _DOUBLES and len(tags.get(tag, b"")) >= 8 * (value + 1):
            [keys[key]] = struct.unpack_from("<d", tags[tag], 8 * value)
        elif tag == _TEXT:
            keys[key] = tags.get(tag, b"")[value : value + count].decode("latin-1").strip("|\0 ")
    return keys


def _geographic(keys: dict[int, Any]) -> pyproj.CRS | None:
    import pyproj

    if keys.get(_GEOGRAPHIC) in _EPSG_CODES:
        return pyproj.CRS.from_epsg(keys[_GEOGRAPHIC])
    if keys.get(_DATUM) in _EPSG_CODES:
        datum = pyproj.crs.Datum.from_epsg(keys[_DATUM])
        return pyproj.crs.GeographicCRS(datum.name, datum)
    return None


def _vertical(keys: dict[int, Any]) -> pyproj.CRS | None:
    """Many files have the code of a datum or an ellipsoid here, which names no system."""
    import pyproj

    try:
        system = pyproj.CRS.from_epsg(keys[_VERTICAL])
    except (KeyError, pyproj.exceptions.CRSError):
        return None
    return _in_unit(system, keys.get(_VERTICAL_UNIT)) if system.is_vertical and not system.is_compound else None


def _own_projection(keys: dict[int, Any], name: str) -> pyproj.CRS | None:
    """A projection that the keys spell out, or name apart from its datum."""
    import pyproj

    geographic, unit = _geographic(keys), _unit(keys.get(_UNIT, _METRE))
    if geographic is None or unit is None:
        return None
    if keys.get(_PROJECTION) in _EPSG_CODES:
        conversion: Any = pyproj.crs.CoordinateOperation.from_epsg(keys[_PROJECTION])
    elif keys.get(_METHOD) in _METHODS:
        values = {one: keys[key] for one, choices in _PARAMETERS.items() for key in choices[::-1] if key in keys}
        values |= {one: values[one] * unit.conv_factor for one in ("x_0", "y_0") if one in values}
        conversion = pyproj.CRS(proj=_METHODS[keys[_METHOD]], **values).coordinate_operation
    else:
        return None
    return _in_unit(pyproj.CRS(pyproj.crs.ProjectedCRS(conversion, name, geodetic_crs=geographic)), keys.get(_UNIT))


def _in_unit(system: pyproj.CRS, code: Any) -> pyproj.CRS:
    """A unit's key overrides the unit of a system, as when a metric one is used in feet."""
    import pyproj

    if (unit := _unit(code)) is None or math.isclose(system.axis_info[0].unit_conversion_factor, unit.conv_factor):
        return system
    definition = system.to_json_dict()
    if definition.pop("id", None):
        definition["name"] += f" ({unit.name})"
    for axis in definition.get("coordinate_system", {}).get("axis", ()):
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.conv_factor}
    return pyproj.CRS.from_json_dict(definition)


def _unit(code: Any) -> Any:
    import pyproj

    units = pyproj.database.get_units_map("EPSG", "linear").values()
    return next((unit for unit in units if unit.code == str(code)), None)
