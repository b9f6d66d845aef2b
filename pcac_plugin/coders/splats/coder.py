"""The coder of `splat_q`: one stream, with the positions, holds every part of the splats (spec/splats.md)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcac_plugin.coders.interface import SCENE, CodedField, FieldCoder
from pcac_plugin.coders.splats.planning import plan
from pcac_plugin.coders.splats.settings import Settings, code_settings
from pcac_plugin.coders.splats.stream import Colors, Geometry, code_colors, code_geometry
from pcac_plugin.coders.splats.units import color_attributes, shape_attributes
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.model.splats import SHAPES, Splats, has_linear_scales
from pcac_plugin.numerics.entropy import range_coder

_MOST_BYTES_A_SPLAT, _MOST_OTHER_BYTES = 1024, 1 << 16


class SplatCoder(FieldCoder):
    """The splats' attributes each have an empty stream, which says that they come with the positions."""

    def __init__(self, header: Header, count: int) -> None:
        super().__init__(header, count)
        self._fields = {name: at for at, (name, _, _) in enumerate(header.fields) if at and name in SHAPES}
        self._values: dict[str, np.ndarray] = {}
        self._coder: range_coder.RangeCoder | None = None

    def encode(self, field: int, cloud: Cloud, options: Options) -> CodedField:
        assert options.splat_q is not None
        settings, geometry, colors = plan(
            Splats.of(cloud), cloud.metadata[SCENE], options.splat_q, has_linear_scales(cloud)
        )
        coder = range_coder.writer(_MOST_BYTES_A_SPLAT * self.count + _MOST_OTHER_BYTES)
        order = self._code_geometry(coder, settings, geometry)
        self._code_colors(colors.in_order(order))
        streams = [Stream(0, Coder.SPLATS, range_coder.finish(coder))]
        streams += [Stream(at, Coder.SPLATS, b"") for at in self._fields.values()]
        return CodedField(streams, order, changed={at: self._array(at) for at in (0, *self._fields.values())})

    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        name = self.header.fields[field].name
        if len(streams) != 1 or (field and (streams[0].data or self._coder is None or name not in SHAPES)):
            raise CorruptError(f"{name!r} cannot have these streams of splats")
        if not field:
            self._check_fields()
            self._code_geometry(range_coder.reader(streams[0].data), Settings(), Geometry.zeros(self.count))
        elif name not in self._values:
            self._code_colors(Colors.zeros(self.count, int(self._settings.components), self._width))
        return self._array(field)

    @property
    def _width(self) -> int:
        """The number of a splat's values in f_rest."""
        return 3 * self.header.fields[self._fields["f_rest"]].shape[0] if "f_rest" in self._fields else 0

    def _check_fields(self) -> None:
        for at in (0, *self._fields.values()):
            name, dtype, shape = self.header.fields[at]
            if dtype[1:] not in ("f2", "f4", "f8") or (at and shape not in SHAPES[name]):
                raise CorruptError(f"the splats' {name} cannot have the type {dtype} {shape}")

    def _code_geometry(self, coder: range_coder.RangeCoder, settings: Settings, given: Geometry) -> np.ndarray:
        self._coder, self._settings = coder, code_settings(coder, settings, self._width)
        self._geometry, self._neighbors, order = code_geometry(coder, self._settings, given)
        self._values |= shape_attributes(self._geometry, self._settings)
        return order

    def _code_colors(self, given: Colors) -> None:
        assert self._coder is not None
        colors = code_colors(self._coder, self._settings, given, self._geometry, self._neighbors)
        self._values |= color_attributes(colors, self._settings)

    def _array(self, field: int) -> np.ndarray:
        """A field in its own type, in which no value may overflow."""
        name, dtype, shape = self.header.fields[field]
        values = self._values[name] if field else self._geometry.positions
        if values.dtype.itemsize > np.dtype(dtype).itemsize:
            values = values.clip(-float(np.finfo(dtype).max), float(np.finfo(dtype).max))
        return values.astype(dtype, order="C", copy=False).reshape(self.count, *shape)
