""".splat, as input: 32 bytes a splat, with no header and no harmonics."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pcac_plugin.formats.source import SourceFile
from pcac_plugin.formats.splats.common import logits_of
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.splats import DC_TO_COLOR

_RECORD = np.dtype([("position", "<f4", 3), ("scale", "<f4", 3), ("color", "u1", 3), ("alpha", "u1"), ("rot", "u1", 4)])


def count_points(source: SourceFile) -> int:
    count, rest = divmod(source.remaining_bytes(), _RECORD.itemsize)
    if rest:
        raise CorruptError(f"a .splat file has {_RECORD.itemsize} bytes a splat, but this one has {rest} left over")
    return count


def read(source: SourceFile) -> Iterator[Cloud]:
    """Quaternions keep the length that rounding gave them, as a PLY's may, so that they stay four bytes."""
    for size in source.batch_sizes(count_points(source)):
        records = source.records(_RECORD, size, "the splats")
        with np.errstate(all="ignore"):
            scales = np.log(np.abs(records["scale"]), dtype=np.float64)
        attributes = {
            "f_dc": (records["color"] / 255 - 0.5) / DC_TO_COLOR,
            "opacity": logits_of(records["alpha"]),
            "scale": scales,
            "rot": records["rot"] / 128 - 1,
        }
        floats = {name: values.astype(np.float32) for name, values in attributes.items()}
        yield Cloud(records["position"].copy(), floats, {"splat_scale": "log"})
