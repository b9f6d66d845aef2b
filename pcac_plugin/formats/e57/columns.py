"""Which fields a scan is written with, and how each is stored: as its source had it, wherever that loses nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from pcac_plugin.formats import colors, fields
from pcac_plugin.formats.e57 import options, prototype
from pcac_plugin.formats.e57.options import Option, SourceScan
from pcac_plugin.formats.e57.prototype import Prototype
from pcac_plugin.formats.e57.tables import Block
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import DataLossError


class ScanColumns:
    """For each group of a scan's fields, the options that hold all the points seen so far.

    example: a cloud with the attributes to write.
    source_paths: the fields of all the source's scans.
    """

    def __init__(
        self, job: WriteJob, example: Cloud, source: SourceScan, source_paths: Collection[str], has_invalid_points: bool
    ) -> None:
        self._job, self._source = job, source
        groups = [("positions", options.for_positions(source, job, has_invalid_points))]
        groups += self._attribute_groups(example, source_paths)
        self._groups = [(attribute, list(its_options)) for attribute, its_options in groups]

    def narrow(self, points: Cloud) -> None:
        """Rule out the options that would change these points. The last of a group always stays."""
        for _, left in self._groups:
            left[:-1] = [option for option in left[:-1] if option.block(points) is not None]

    def prototype(self) -> Prototype:
        """The preferred options' fields, in the source's order."""
        chosen = {name: encoding for _, left in self._groups for name, encoding in left[0].prototype.items()}
        return {name: chosen[name] for name in [*self._source.prototype, *chosen] if name in chosen}

    def new_color_limits(self) -> list[float] | None:
        return next((left[0].color_limits for _, left in self._groups if left[0].color_limits), None)

    def block(self, points: Cloud) -> Block:
        block: Block = {}
        for attribute, (option, *_) in self._groups:
            if (part := option.block(points)) is None:
                if attribute == "positions":
                    raise DataLossError(".e57 cannot hold 'positions' that a float64 would round")
                self._job.lose(attribute, f"the values of {attribute!r}")
                part = {name: np.zeros(len(points), encoding.dtype) for name, encoding in option.prototype.items()}
            block |= part
        self._job.settle()
        return block

    def _attribute_groups(
        self, example: Cloud, source_paths: Collection[str]
    ) -> Iterator[tuple[str, Iterator[Option]]]:
        done = {None, prototype.INVALID_COORDINATES, self._source.state_attribute}
        if colors.has_rgb(example):
            done.add("colors")
            yield "colors", options.for_colors(self._source, self._job)
        if (
            self._source.pose.turns
            and "normals" in example.attributes
            and example.attributes["normals"].shape[1:] == (3,)
        ):
            done.add("normals")
            yield "normals", options.for_turned_normals(self._source)
        for field in fields.lay_out(example, {}, prototype.STYLE):
            if field.attribute not in done:
                path = prototype.path_for(field, source_paths)
                yield str(field.attribute), options.for_field(self._source, field, path, path not in source_paths)
