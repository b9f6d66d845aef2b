"""Refuse to replace a file that holds what Open3D sheds, unseen, when it reads one.

A pipeline that reads a survey tile and writes it back would otherwise lose its classes and its coordinate system.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

import numpy as np

from pcac_plugin import formats
from pcac_plugin.api import files as api
from pcac_plugin.api.convert import outline_of
from pcac_plugin.api.foreign import ForeignReader
from pcac_plugin.formats import names, notes
from pcac_plugin.formats.job import ALL, WriteJob
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, DataLossError, FrameChoiceError, PcacError
from pcac_plugin.open3d_io import faces
from pcac_plugin.open3d_io.convert import fits_legacy

_SELF_DESCRIBING = (".pcac", ".ply", ".pcd", ".las", ".laz", ".e57")  # `columns=` cannot make a damaged one readable
_FILLERS = {"return_number": (0, 1), "number_of_returns": (0, 1)}  # what a writer gives a field it must fill; else 0


def refuse_losses(path: str, cloud: Cloud, drop: Collection[str]) -> None:
    """Raise DataLossError if the file at `path` has something that `cloud` lacks, and that `drop` does not name."""
    if ALL in drop or not os.path.isfile(path) or not os.path.getsize(path):
        return
    suffix = formats.suffix_of(path)
    try:
        lost = [name for name in dict.fromkeys(_losses(path, cloud, "metadata" in drop)) if name not in drop]
    except FrameChoiceError:
        lost = [] if "frames" in drop else ["frames"]
    except PcacError as error:
        is_damaged = isinstance(error, CorruptError) and suffix.endswith(_SELF_DESCRIBING)
        if is_damaged or suffix not in (".pcac", *formats.READABLE):
            return  # no cloud can have been read from it
        raise DataLossError(
            f"{error}. So what replacing it would lose is unknown: write to another name, or pass drop={ALL!r}"
        ) from None
    if lost:
        raise DataLossError(
            f"{path}: replacing it with this Open3D geometry would lose {', '.join(map(repr, lost))}. "
            f"Write to another name, or pass drop={lost} or drop={ALL!r} to this call or to register()"
        )


def _losses(path: str, new: Cloud, drops_metadata: bool) -> Iterator[str]:
    old = _contents(path, new)
    yield from (name for name in old.attributes if _is_shed(name, old, new))
    old_elements, new_elements = faces.elements_of(old), faces.elements_of(new)
    yield from (name for name, table in old_elements.items() if name not in new_elements and _has_rows(table))
    yield from faces.losses(old, new)
    if not drops_metadata:
        kept = _notes(new)
        yield from (key for key in _notes(old) if key not in kept)


def _contents(path: str, new: Cloud) -> Cloud:
    """A cloud with the file's metadata and attributes, less the fields that its format has whether used or not."""
    if api.reads_as_pcac(path):
        with api.open(path) as reader:
            return outline_of(reader)
    batches = ForeignReader(path).batches()
    first = next(batches)
    unused = {name for name in first.attributes if _is_shed(name, first, new) and _is_filler(name, first)}
    while unused and (batch := next(batches, None)) is not None:
        unused = {name for name in unused if _is_filler(name, batch)}
    first.attributes = {name: values for name, values in first.attributes.items() if name not in unused}
    return first


def _is_shed(name: str, old: Cloud, new: Cloud) -> bool:
    """What even the legacy class holds is the user's to remove.

    A name may come back from a file in another letter case, or from LAS with "extra_" before it.
    """
    values, keys = old.attributes[name], {names.key(name), names.key(name.removeprefix("extra_"))}
    return keys.isdisjoint(map(names.key, new.attributes)) and not fits_legacy(name, values.dtype, values.shape[1:])


def _is_filler(name: str, batch: Cloud) -> bool:
    return any((batch.attributes[name] == filler).all() for filler in _FILLERS.get(name, (0,)))


def _has_rows(table: object) -> bool:
    return not isinstance(table, dict) or any(np.size(column) for column in table.values())


def _notes(cloud: Cloud) -> list[str]:
    """The metadata that is more than a fact about a source file's header."""
    bare = Cloud(np.empty((0, 3)), metadata={key: value for key, value in cloud.metadata.items() if key != "grid"})
    job = WriteJob(".pcac", [bare], 0, ())
    has_poses = any("pose" in scan for scan in job.facts("e57").get("data3D", ()))
    held = ["elements"] if has_poses else ["elements", "e57"]
    return [*notes.collect(job, held), *cloud.metadata.keys() & {"grid"}]
