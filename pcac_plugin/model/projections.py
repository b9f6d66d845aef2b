"""Coordinate systems as pyproj has them. It is slow to load, so `crs` asks for this module only when it must."""

from __future__ import annotations

import functools
import math
import re
from typing import Any

import pyproj

from pcac_plugin.model import geotiff
from pcac_plugin.model.geotiff import Tags

_EPSG_CODES = range(1024, 32767)

# GeoTIFF keys, and some of their values.
_MODEL, _GEOGRAPHIC, _DATUM = 1024, 2048, 2050
_PROJECTED, _PROJECTION, _METHOD, _UNIT = 3072, 3074, 3075, 3076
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


def interpret(stated: Any) -> pyproj.CRS | None:
    """The system that a value of the metadata states, or None if it is not understood."""
    try:
        if tags := geotiff.to_tags(stated):
            return _from_geotiff(tags)
        system = pyproj.CRS.from_user_input(stated)
    except (pyproj.exceptions.CRSError, TypeError, ValueError):
        return None
    # PROJ answers a bare name with the nearest that it knows: "foo" would be Amersfoort.
    is_bare_name = isinstance(stated, str) and not re.search(r"[:=\[{]|^[\d\s]+$", stated)
    return None if is_bare_name and _letters(stated) != _letters(system.name) else system


@functools.lru_cache(64)  # a search takes a tenth of a second, and a thousand tiles may have one system
def epsg_code(system: pyproj.CRS) -> int | None:
    """The code, which a datum shift that comes with the system (TOWGS84) does not change."""
    return (system.source_crs if system.is_bound and system.source_crs else system).to_epsg()


def to_wkt(system: pyproj.CRS) -> str:
    """The first version of WKT, which LAS prescribes, wherever that can express the system."""
    try:
        return system.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError:
        return system.to_wkt()


def tags_for(system: pyproj.CRS) -> Tags:
    """Keys that name a system by its EPSG codes. Empty if codes cannot say all of it."""
    keys = {}
    for part in system.sub_crs_list or [system]:
        if (code := part.to_epsg(min_confidence=100) or 0) not in _EPSG_CODES or part.is_geocentric:
            return {}
        if part.is_vertical:
            keys[_VERTICAL] = code
        elif part.is_projected:
            keys |= {_MODEL: _PROJECTED_MODEL, _PROJECTED: code}
        else:
            keys |= {_MODEL: _GEOGRAPHIC_MODEL, _GEOGRAPHIC: code}
    return geotiff.tags_of(keys)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _from_geotiff(tags: Tags) -> pyproj.CRS | None:
    """The system that the keys define, or None if they leave it open or use a rare projection."""
    keys = geotiff.keys_of(tags)
    horizontal: pyproj.CRS | None
    if keys.get(_PROJECTED) in _EPSG_CODES:
        horizontal = _in_unit(pyproj.CRS.from_epsg(keys[_PROJECTED]), keys.get(_UNIT))
    elif keys.get(_MODEL) == _PROJECTED_MODEL or _METHOD in keys:
        horizontal = _own_projection(keys, geotiff.citation(tags))
    else:
        horizontal = _geographic(keys)
    if horizontal is None or (vertical := _vertical(keys)) is None:
        return horizontal
    return pyproj.CRS(pyproj.crs.CompoundCRS(f"{horizontal.name} + {vertical.name}", [horizontal, vertical]))


def _geographic(keys: dict[int, Any]) -> pyproj.CRS | None:
    if keys.get(_GEOGRAPHIC) in _EPSG_CODES:
        return pyproj.CRS.from_epsg(keys[_GEOGRAPHIC])
    if keys.get(_DATUM) in _EPSG_CODES:
        datum = pyproj.crs.Datum.from_epsg(keys[_DATUM])
        return pyproj.crs.GeographicCRS(datum.name, datum)
    return None


def _vertical(keys: dict[int, Any]) -> pyproj.CRS | None:
    """Many files have the code of a datum or an ellipsoid here, which names no system."""
    try:
        system = pyproj.CRS.from_epsg(keys[_VERTICAL])
    except (KeyError, pyproj.exceptions.CRSError):
        return None
    return _in_unit(system, keys.get(_VERTICAL_UNIT)) if system.is_vertical and not system.is_compound else None


def _own_projection(keys: dict[int, Any], name: str) -> pyproj.CRS | None:
    """A projection that the keys spell out, or name apart from its datum."""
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
    if (unit := _unit(code)) is None or math.isclose(system.axis_info[0].unit_conversion_factor, unit.conv_factor):
        return system
    definition = system.to_json_dict()
    if definition.pop("id", None):
        definition["name"] += f" ({unit.name})"
    for axis in definition.get("coordinate_system", {}).get("axis", ()):
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.conv_factor}
    return pyproj.CRS.from_json_dict(definition)


def _unit(code: Any) -> Any:
    units = pyproj.database.get_units_map("EPSG", "linear").values()
    return next((unit for unit in units if unit.code == str(code)), None)
