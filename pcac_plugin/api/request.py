"""What a conversion is asked to do, and what it reports."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from pcac_plugin.api.foreign import as_suffix
from pcac_plugin.container.source import is_local
from pcac_plugin.model.bounds import Box, as_box
from pcac_plugin.model.cloud import as_names
from pcac_plugin.model.options import Options, check_key_interval


@dataclass(frozen=True)
class Request:
    """The keywords of `convert` that say what to read and how to write it, checked."""

    options: dict[str, Any]  # the codec's
    drop: tuple[str, ...] = ()
    bounds: Box | None = None
    attributes: tuple[str, ...] | None = None
    columns: Any = None
    format: str | None = None
    to: str | None = None
    frame: int | str | slice | None = None
    topic: str | None = None
    key_interval: int = 1
    max_points: int | None = None
    max_bytes: float | None = None
    write_empty: bool = True
    make_folders: bool = False
    checks_drop: bool = True  # whether the source must have all that `drop` names

    @classmethod
    def of(
        cls, drop: Collection[str] = (), bounds: Any = None, attributes: Iterable[str] | None = None, **keywords: Any
    ) -> Request:
        own = {name: keywords.pop(name) for name in list(keywords) if hasattr(cls, name)}
        Options(**keywords)
        check_key_interval(own.get("key_interval", 1))
        own |= {name: as_suffix(own[name]) for name in ("format", "to") if own.get(name)}
        box = None if bounds is None else as_box(bounds)
        names = None if attributes is None else tuple(as_names(attributes))
        return cls(keywords, tuple(as_names(drop)), box, names, **own)

    @property
    def limits(self) -> dict[str, Any]:
        """The keywords for opening a .pcac file."""
        return {"threads": self.options.get("threads"), "max_bytes": self.max_bytes}

    def make_folder_for(self, target: Any) -> None:
        if self.make_folders and is_local(target):
            os.makedirs(os.path.dirname(os.path.abspath(target)), exist_ok=True)


@dataclass(frozen=True)
class Conversion:
    """What became of one file. The sizes are 0 for what is not a local path."""

    source: Any
    target: Any
    count: int = 0  # of points
    source_bytes: int = 0
    target_bytes: int = 0
    seconds: float = 0.0
    skipped: bool = False
    error: Exception | None = None
    frames: int | None = None  # how many, if the target holds frames
    other_topics: tuple[str, ...] = ()  # those of a recording that were left behind
    empty: bool = False  # no file was written, since it would have had no points


def size_of(file: Any) -> int:
    """The bytes of a local file, or of the files directly in a folder such as a ROS 2 bag."""
    if not is_local(file) or not os.path.exists(file):
        return 0
    if os.path.isdir(file):
        return sum(entry.stat().st_size for entry in os.scandir(os.fsdecode(file)) if entry.is_file())
    return os.path.getsize(file)
