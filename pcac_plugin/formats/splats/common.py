"""What the splat formats share: opacity in a byte, and what a writer must leave out."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from pcac_plugin.formats import notes
from pcac_plugin.formats.job import ROUNDING, WriteJob
from pcac_plugin.model.cloud import Cloud, concatenate, rows
from pcac_plugin.model.splats import SHAPES, Splats, are_usable, check_splats

NON_FINITE, TOO_FAR = "non-finite", "too-far"


def logits_of(levels: np.ndarray) -> np.ndarray:
    """The attribute `opacity`, from bytes. As in the makers' tools, 0 and 255 become infinite."""
    with np.errstate(divide="ignore"):
        return np.log(np.arange(256) / np.arange(255.0, -1, -1)).astype(np.float32)[levels, None]


def lose_by_rounding(job: WriteJob) -> None:
    job.lose(ROUNDING, "splats without rounding them")


def gathered(job: WriteJob, held: Collection[str] = (), reach: float = np.inf) -> Splats:
    """All of a job's splats, but for what it has agreed to leave out.

    held: the metadata that the format has a place for. reach: the coordinates must be nearer to zero.
    """
    check_splats(job.first, job.suffix)
    notes.refuse(job, held)
    for name in NON_FINITE, TOO_FAR:
        job.allows(name)
    whole = concatenate([_what_fits(job, batch, reach) for batch in job.batches()])
    job.count = len(whole)
    return Splats.of(whole)


def _what_fits(job: WriteJob, batch: Cloud, reach: float) -> Cloud:
    for name, values in batch.attributes.items():
        if name not in SHAPES and (name != "normals" or values.any()):  # trainers write normals of zero
            job.lose(name, f"the attribute {name!r}")
    splats = Cloud(batch.positions, {name: values for name, values in batch.attributes.items() if name in SHAPES})
    usable, near = are_usable(splats), (np.abs(splats.positions) < reach).all(axis=1)
    if not usable.all():
        job.lose(NON_FINITE, "splats with values that are not finite")
    if (usable & ~near).any():
        job.lose(TOO_FAR, f"splats {reach:,.0f} or more from the origin")
    return splats if (usable & near).all() else rows(splats, np.flatnonzero(usable & near))
