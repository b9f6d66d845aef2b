"""E57 to Cloud. The scans are looked through first, for what the first batch must say of them all."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from pye57 import libe57
from pye57.utils import convert_spherical_to_cartesian, get_node

from pcac_plugin.formats import fields, notes, scans
from pcac_plugin.formats.e57 import prototype, tables, tree
from pcac_plugin.formats.e57.prototype import CARTESIAN, COLORS, INVALID_COORDINATES, STATES
from pcac_plugin.formats.e57.tables import Block
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.model.cloud import Cloud, concatenate
from pcac_plugin.model.colors import ColorCensus
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import COLOR_RANGES

_OVERSHOOT = 1e-6  # of their span, by which rounding may have carried values past their limits
_WIDEST_RANGE = COLOR_RANGES[-1]


def count_points(source: SourceFile) -> int:
    with _opened(source) as image:
        return sum(table.childCount() for table in _point_tables(image))


def read(source: SourceFile) -> Iterator[Cloud]:
    with _opened(source) as image:
        root = tree.read(image.root(), source)
        is_whole = sum(header["points"] for header in root["data3D"]) <= (source.batch_points or np.inf)
        block_points = min(tables.BLOCK_RECORDS, source.batch_points or tables.BLOCK_RECORDS)
        found = [
            _Scan(*pair, block_points, is_whole) for pair in zip(_point_tables(image), root["data3D"], strict=True)
        ]
        _settle_color_limits(found)
        shared_range = _shared_color_range(found)
        metadata = _metadata(image, root, found)
        batches = _batches(found, stretches=shared_range is None)
        for batch in [concatenate(list(batches))] if is_whole else batches:
            batch.metadata |= metadata
            batch.color_range = (shared_range or _WIDEST_RANGE) if "colors" in batch.attributes else None
            yield batch


class _Scan:
    """One scan of a file. It `holds` its records in memory after a first reading, or else reads them again."""

    def __init__(self, table: Any, header: dict[str, Any], block_points: int, holds: bool) -> None:
        self._table, self._header, self._block_points = table, header, block_points
        self._prototype = prototype.read(table)
        self._axes = prototype.coordinates_of(self._prototype)
        self._held = list(tables.read(table, self._prototype)) if holds else None
        self._extents, self._has_invalid_coordinates = tables.Extents(), False
        wanted = {*self._axes, STATES[self._axes], *COLORS, "intensity"}
        for block in self.blocks(wanted):
            self._extents.add(block)
            invalid = self._invalid(block)
            self._has_invalid_coordinates |= any(block[name][invalid].any() for name in self._axes)
        self.color_limits: list[Any] = [
            self._limits(name, "colorLimits") for name in COLORS if set(COLORS) <= set(self._prototype)
        ]

    def blocks(self, names: Collection[str]) -> Iterator[Block]:
        """The stored values of those of the named fields that the scan has."""
        few = {name: encoding for name, encoding in self._prototype.items() if name in names}
        return tables.read(self._table, few) if self._held is None else ({n: one[n] for n in few} for one in self._held)

    def facts(self) -> dict[str, Any]:
        """What writing the scan again takes, besides its header."""
        facts = {
            "prototype": {name: encoding.as_fact() for name, encoding in self._prototype.items()},
            "extents": {name: self._extents[name] for name in self._axes if name in self._extents},
            "color_limits": self.color_limits,
        }
        if "intensity" in self._prototype:
            facts["intensity_limits"] = self._limits("intensity", "intensityLimits") or self._extents.get("intensity")
        return {key: value for key, value in facts.items() if value}

    def example(self, stretches: bool) -> Cloud:
        return self._cloud(tables.join([], self._prototype), stretches)

    def batches(self, stretches: bool) -> Iterator[Cloud]:
        if self._held is None:
            yield from (
                self._cloud(one, stretches) for one in tables.read(self._table, self._prototype, self._block_points)
            )
        while self._held:
            yield self._cloud(self._held.pop(0), stretches)

    def _invalid(self, block: Block) -> np.ndarray:
        return block.get(STATES[self._axes], np.zeros(len(block[self._axes[0]]), bool)) != 0

    def _cloud(self, block: Block, stretches: bool) -> Cloud:
        positions = stored = np.column_stack([block[name] for name in self._axes])
        if self._axes != CARTESIAN:
            with np.errstate(all="ignore"):
                positions = convert_spherical_to_cartesian(stored.astype(np.float64))
        invalid = self._invalid(block)[:, None]
        if STATES[self._axes] in block:
            positions = np.where(invalid, np.nan, positions)
        others = [(prototype.plain_name(name), values) for name, values in block.items() if name not in self._axes]
        named = [*zip("xyz", positions.T, strict=True), *others]
        fields.check_distinct(name for name, _ in named)
        cloud, _ = fields.assemble(dict(named), fields.NameStyle())
        if self._has_invalid_coordinates:
            cloud.attributes[INVALID_COORDINATES] = np.where(invalid, stored, 0)
        if stretches and self.color_limits:
            cloud.attributes["colors"] = _stretched(cloud.attributes["colors"], self.color_limits)
        tree.pose_of(self._header).place(cloud)
        return cloud

    def _limits(self, name: str, element: str) -> list[float] | None:
        """A field's limits: the header's, or else the prototype's. Those that its values belie are passed over."""
        stated = self._header.get(element, {})
        in_header = [stated.get(f"{name}Minimum", 0), stated[f"{name}Maximum"]] if f"{name}Maximum" in stated else None
        for low, high in filter(None, [in_header, self._prototype[name].limits()]):
            least, greatest = self._extents.get(name, [low, high])
            if 0 < high - low < np.inf and max(low - least, greatest - high) <= (high - low) * _OVERSHOOT:
                return [low, high]
        return None


@contextlib.contextmanager
def _opened(source: SourceFile) -> Iterator[Any]:
    """libE57Format opens files by name, so one that has none is copied."""
    with contextlib.ExitStack() as stack:
        if isinstance(name := source.file.name, int):
            name = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "copy.e57")
            with open(name, "wb") as copy:
                shutil.copyfileobj(source.file, copy)
            source.file.seek(0)
        try:
            yield stack.enter_context(contextlib.closing(libe57.ImageFile(os.fsdecode(name), "r")))
        except libe57.E57Exception as error:
            raise CorruptError(f"this is not a sound E57 file: {str(error).splitlines()[0]}") from None
        except (KeyError, TypeError, AttributeError, RecursionError) as error:
            raise CorruptError(f"the E57 tree lacks or misplaces a part: {error}") from None


def _point_tables(image: Any) -> list[Any]:
    data = get_node(image.root(), "data3D")
    return [get_node(get_node(data, at), "points") for at in range(data.childCount())]


def _metadata(image: Any, root: dict[str, Any], found: list[_Scan]) -> dict[str, Any]:
    apart = {"crs": root.pop("coordinateMetadata", None), "images": root.pop("images2D", None)}
    own = notes.from_json(root.pop(prototype.NOTES, ""))
    extensions = {image.extensionsPrefix(at): image.extensionsUri(at) for at in range(image.extensionsCount())}
    facts = root | {"scans": [scan.facts() for scan in found], "extensions": extensions}
    return own | {"e57": facts} | {key: value for key, value in apart.items() if value}


def _batches(found: list[_Scan], stretches: bool) -> Iterator[Cloud]:
    """At least one batch."""
    examples = [scan.example(stretches) for scan in found] or [Cloud(np.empty((0, 3)))]
    merger, is_empty = scans.Merger(examples), True
    for number, scan in enumerate(found):
        for batch in scan.batches(stretches):
            is_empty = False
            yield merger.conform(batch, number)
    if is_empty:
        yield merger.conform(examples[0], 0)


def _settle_color_limits(found: list[_Scan]) -> None:
    """Guess the limits that the file leaves open, from all such scans together: one alone may be dark."""
    unstated, census = [scan for scan in found if None in scan.color_limits], ColorCensus()
    for block in (block for scan in unstated for block in scan.blocks(COLORS)):
        census.add(np.column_stack(list(block.values())))
    for scan in unstated:
        scan.color_limits = [limits or [0, census.color_range()] for limits in scan.color_limits]


def _shared_color_range(found: list[_Scan]) -> int | None:
    """The range, if every channel of every scan runs from 0 to the same usual one."""
    limits = {tuple(channel) for scan in found for channel in scan.color_limits}
    return next((top for top in COLOR_RANGES if limits == {(0, top)}), None)


def _stretched(colors: np.ndarray, limits: list[list[float]]) -> np.ndarray:
    low, high = np.array(limits, np.float64).T
    stretched = (colors - low) * (_WIDEST_RANGE / (high - low))
    if colors.dtype.kind in "iu" and (high - low <= _WIDEST_RANGE).all():
        return np.rint(stretched).clip(0, _WIDEST_RANGE).astype(np.uint16)
    return stretched
