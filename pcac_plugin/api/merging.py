"""What makes several tiles one cloud: the same fields, types and colour range, and metadata that is true of all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pcac_plugin.container import values
from pcac_plugin.model import crs
from pcac_plugin.model.cloud import Cloud, as_names
from pcac_plugin.model.colors import to_levels, white_level
from pcac_plugin.model.errors import DataLossError, PcacError
from pcac_plugin.model.selection import indexed_elements, without_layout
from pcac_plugin.pipeline.reader import chosen_attributes
from pcac_plugin.runtime import lazy

_FILE_FACTS = ("las", "ply", "pcd", "text", "sweep")  # how a file was laid out: the first tile's will do
_OF_ONE_LAS_FILE = ("count", "summary_checksum", "source_id", "omits_return_counts")
_WIDEST_RANGE = 65535


def check_same_crs(metadata: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise unless the tiles, by name, have one coordinate system or all have none."""
    distinct = {repr(crs.of(one)): name for name, one in reversed(list(metadata.items()))}
    for first in list(metadata)[:1]:
        for other in distinct.values():
            if not crs.same(metadata[first], metadata[other]):
                names = [(crs.describe(metadata[name]) or {"name": "none"})["name"] for name in (first, other)]
                raise PcacError(
                    f"the tiles' coordinate systems differ: {first} has {names[0]}, and {other} has {names[1]}"
                )


class TileMerger:
    """Settles what tiles have in common, from an empty cloud of each by name, and conforms their batches to it."""

    def __init__(self, outlines: Mapping[str, Cloud], attributes: Iterable[str] | None) -> None:
        clouds = list(outlines.values())
        self.attributes = _common_attributes(outlines, None if attributes is None else as_names(attributes))
        self.metadata = _joint_metadata(outlines, self.attributes)
        self._positions = _joint_type("positions", [cloud.positions for cloud in clouds])
        self._empty = {
            name: _joint_type(name, [cloud.attributes[name] for cloud in clouds]) for name in self.attributes
        }
        ranges = {cloud.full_color() for cloud in clouds} if "colors" in self.attributes else set()
        self._color_range, self._rescales = max(ranges, default=None), len(ranges) > 1
        if self._rescales:
            is_whole = self._empty["colors"].dtype.kind in "iu"
            self._color_range = _WIDEST_RANGE if is_whole else 1
            self._empty["colors"] = self._empty["colors"].astype(np.uint16 if is_whole else np.float64)

    def empty(self) -> Cloud:
        return Cloud(self._positions, self._empty, self.metadata, self._color_range)

    def conform(self, batch: Cloud) -> Cloud:
        found = dict(batch.attributes)
        if self._rescales:
            colors, full = found["colors"], batch.full_color()
            white = full if full == self._color_range else white_level(colors, full)
            found["colors"] = colors / white if self._color_range == 1 else to_levels(colors, white, _WIDEST_RANGE)[0]
        attributes = {name: found[name].astype(empty.dtype, copy=False) for name, empty in self._empty.items()}
        positions = batch.positions.astype(self._positions.dtype, copy=False)
        return Cloud(positions, attributes, self.metadata, self._color_range)


def _common_attributes(outlines: Mapping[str, Cloud], chosen: list[str] | None) -> list[str]:
    """Those that were asked for, in the tiles' order. Filling one in for a tile that lacks it would invent values."""
    present = list(dict.fromkeys(name for cloud in outlines.values() for name in cloud.attributes))
    wanted = chosen_attributes(present, chosen, "the tiles' cloud")
    common = [name for name in present if name in wanted and all(name in one.attributes for one in outlines.values())]
    for name in sorted(wanted.difference(common)):
        lacking = next(tile for tile, cloud in outlines.items() if name not in cloud.attributes)
        raise DataLossError(f"{lacking} lacks {name!r}, which other tiles have. To join them, pass attributes={common}")
    return common


def _joint_type(name: str, arrays: list[np.ndarray]) -> np.ndarray:
    """An empty array of a type that holds the values of them all."""
    dtypes, shapes = {array.dtype for array in arrays}, {array.shape[1:] for array in arrays}
    joint = np.result_type(*dtypes) if len(dtypes) > 1 else arrays[0].dtype
    would_round = joint.kind in "fc" and any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in dtypes)
    if len(shapes) > 1 or would_round:
        kinds = sorted({f"{array.dtype} {array.shape[1:]}" for array in arrays})
        raise DataLossError(f"the tiles have {name!r} as {' and '.join(kinds)}, which no one array holds")
    return arrays[0].astype(joint)


def _joint_metadata(outlines: Mapping[str, Cloud], attributes: list[str]) -> dict[str, Any]:
    """The entries in which the tiles agree. The others go under "tiles", by each tile's name."""
    by_tile = {name: without_layout(cloud.metadata, whole=False) for name, cloud in outlines.items()}
    first, *others = by_tile.values()
    if not others:
        return first
    _check_joinable(by_tile, attributes)
    joint = {key: value for key, value in first.items() if key in (*_FILE_FACTS, "crs") or _agree(key, by_tile)}
    if isinstance(facts := joint.get("las"), dict):
        joint["las"] = {key: value for key, value in facts.items() if key not in _OF_ONE_LAS_FILE}
        joint["las"]["evlrs"] = [one for one in facts.get("evlrs", ()) if not _las_notes().is_waveforms(one)]
    settled = {*joint, *_FILE_FACTS, "crs", "position_grid"}
    apart = {name: {key: one[key] for key in one if key not in settled} for name, one in by_tile.items()}
    return joint | ({"tiles": apart} if any(apart.values()) else {})


def _agree(key: str, by_tile: Mapping[str, dict[str, Any]]) -> bool:
    return len({values.pack(one[key]) if key in one else None for one in by_tile.values()}) == 1


def _check_joinable(by_tile: Mapping[str, dict[str, Any]], attributes: list[str]) -> None:
    """Some values mean something only within their own file."""
    clocks = {}
    for name, metadata in by_tile.items():
        if elements := indexed_elements(metadata):
            raise DataLossError(f"{name} is a mesh, whose {elements[0]!r} cannot be joined to other tiles")
        if "wavepacket_offset" in attributes and _las_notes().has_waveforms(metadata):
            raise DataLossError(f"{name} has its own waveforms; pass attributes= without 'wavepacket_offset'")
        if "gps_time" in attributes and (clock := _las_notes().clock_of(metadata)).type is not None:
            clocks[clock] = name
    if len(clocks) > 1:
        first, other, *_ = clocks.values()
        raise DataLossError(
            f"the GPS times of {first} and {other} count from different starts; pass attributes= without 'gps_time'"
        )


def _las_notes() -> Any:
    return lazy.load("pcac_plugin.formats.las_notes")
