"""Which of a file's flat fields make up which attribute, judged by their names alone."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

Index = tuple[int, ...]

_PREFIXES = ("position", "point", "coord", "cartesian", "p")
_PLANES = ("easting northing", "east north", "e n", "x y", "longitude latitude", "lon lat", "long lat", "lng lat")
_HEIGHTS = ("z", "elevation", "height", "altitude", "elev", "alt", "ele", "up", "h")
_TRIPLES = {  # the spellings' keys, the likeliest first
    None: (
        "x y z",
        "posx posy posz",
        "points0 points1 points2",
        "easting northing elevation",
        "easting northing height",
        "xcoord ycoord zcoord",
        *(f"{prefix}x {prefix}y {prefix}z" for prefix in _PREFIXES),
        *(f"{plane} {height}" for plane in _PLANES for height in _HEIGHTS),
    ),
    "colors": (
        "red green blue",
        "diffusered diffusegreen diffuseblue",
        "r g b",
        "colorred colorgreen colorblue",
        "rf gf bf",
    ),
    "normals": ("nx ny nz", "normalx normaly normalz"),
}
_SPLAT_VECTORS = {"f_dc": 3, "scale": 3, "rot": 4}
_PART = re.compile(r"(.+?)((?:__(?:0|[1-9][0-9]{0,4})){1,8})", re.DOTALL)


class FieldGroup(NamedTuple):
    """The fields of one attribute (None for the positions), and each one's place in a point's value."""

    attribute: str | None
    shape: tuple[int, ...]
    places: dict[str, Index]


def key(name: str) -> str:
    """A name without case, punctuation or a unit in brackets: "Normal_X" and "normal x (m)" have one key."""
    return re.sub(r"[(\[][^()\[\]]*[)\]]|[\W_]", "", name.lower())


def group(names: Sequence[str]) -> list[FieldGroup]:
    """Every name in exactly one group, in the file's order."""
    free = dict.fromkeys(names)
    groups = []
    for finder in (_triples, _splats, _arrays):
        for found in list(finder(list(free))):
            groups.append(found)
            for name in found.places:
                del free[name]
    groups += [FieldGroup(unquote(name), (), {name: ()}) for name in free]
    order = {name: at for at, name in enumerate(names)}
    return sorted(_distinct(groups), key=lambda found: min(order[name] for name in found.places))


def splat_places(attribute: str, shape: tuple[int, ...]) -> dict[str, Index] | None:
    """The usual fields of a Gaussian splat attribute; f_rest is stored one colour channel after another."""
    if attribute == "f_rest" and shape[1:] == (3,):
        return {f"f_rest_{channel * shape[0] + i}": (i, channel) for channel in range(3) for i in range(shape[0])}
    if shape == (_SPLAT_VECTORS.get(attribute),):
        return {f"{attribute}_{i}": (i,) for i in range(shape[0])}
    return {"opacity": (0,)} if (attribute, shape) == ("opacity", (1,)) else None


def escape(name: str, unsafe: str) -> str:
    """Percent-encode the characters that match `unsafe`, so that a name cannot break a header. `group` undoes it."""
    return re.sub(f"{unsafe}|%(?=[0-9a-fA-F]{{2}})", _percent, name) or "unnamed"


def _percent(match: re.Match) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))


def _triples(names: list[str]) -> Iterator[FieldGroup]:
    # Of several names with one key, the plainest wins: "x" over "X", and that over "x_".
    by_key = {key(name): name for name in sorted(names, key=lambda name: (-len(name), name.islower()))}
    for attribute, spellings in _TRIPLES.items():
        for keys in map(str.split, spellings):
            if all(one in by_key for one in keys):
                yield FieldGroup(attribute, (3,), {by_key[one]: (axis,) for axis, one in enumerate(keys)})
                break


def _splats(names: list[str]) -> Iterator[FieldGroup]:
    if "f_dc_0" in names:
        bands = sum(name.startswith("f_rest_") for name in names) // 3
        shapes = {"f_rest": (bands, 3), "opacity": (1,)} | {name: (size,) for name, size in _SPLAT_VECTORS.items()}
        for attribute, shape in shapes.items():
            if (places := splat_places(attribute, shape)) and places.keys() <= set(names):
                yield FieldGroup(attribute, shape, places)


def _arrays(names: list[str]) -> Iterator[FieldGroup]:
    """Complete sets such as covariances__0__0 to covariances__2__2."""
    stems: dict[tuple[str, int], dict[str, Index]] = defaultdict(dict)
    for match in filter(None, map(_PART.fullmatch, names)):
        index = tuple(map(int, match[2].split("__")[1:]))
        stems[match[1], len(index)][match[0]] = index
    for (stem, _), places in stems.items():
        shape = tuple(max(axis) + 1 for axis in zip(*places.values(), strict=True))
        if 1 < len(places) == math.prod(shape):
            yield FieldGroup(unquote(stem), shape, places)


def _distinct(groups: list[FieldGroup]) -> Iterator[FieldGroup]:
    """A field called "colors" beside red, green and blue becomes "colors_1"."""
    taken: dict[str | None, int] = {}
    for found in groups:
        attribute = found.attribute
        while attribute in taken:
            taken[found.attribute] += 1
            attribute = f"{found.attribute}_{taken[found.attribute]}"
        taken[attribute] = 0
        yield found._replace(attribute=attribute)
