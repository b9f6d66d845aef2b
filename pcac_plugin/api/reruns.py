"""Show that an output which exists is whole, and was made from this input with these options.

Names, sizes and times show nothing of the kind. There are two proofs: a receipt from the run that wrote the output,
which is quick, and converting again, which needs nothing but the two files.
"""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import hashlib
import json
import os
import tempfile
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import platformdirs

from pcac_plugin.api import files as api
from pcac_plugin.api.convert import carry_out
from pcac_plugin.api.request import Request
from pcac_plugin.api.sequences import holds_frames
from pcac_plugin.container import values
from pcac_plugin.container.source import is_local, name_of
from pcac_plugin.container.summary import Info
from pcac_plugin.formats import suffix_of
from pcac_plugin.model.cloud import arrays_of
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.pipeline.frames.reader import FrameReader
from pcac_plugin.pipeline.reader import Reader
from pcac_plugin.pipeline.repair import verify
from pcac_plugin.runtime.atomic import FilePath
from pcac_plugin.runtime.tasks import Progress

# The members of Info that follow from an option, each with the option's name.
_SETTINGS = {name: name for name in ("keep_order", "precision", "profile", "psnr", "bpp", "q", "r", "alpha", "beta")}
_SETTINGS |= {name: name for name in ("resample", "splat_q", "color_range")} | {"steps": "q", "model": "effort"}
# Facts about the source file that release 1.0.0 did not keep. Its outputs are no less finished for that.
_LATER_FACTS = {
    "e57": {"scans", "extensions"},
    "las": {"suffix", "summary_checksum"},
    "pcd": {"as_stored", "was_ascii"},
    "ply": {"as_stored", "was_ascii"},
    "text": {"count"},
}


class Receipt:
    """A note in the user's cache folder that these input bytes, with these options, gave these output bytes.

    Its name is a digest of all three, so it is never stale, and it holds the number of points. Without a usable cache
    folder, and for an input that is not a local file, there is none.
    """

    def __init__(self, source: FilePath, target: FilePath, request: Request) -> None:
        self._target = target
        self._recipe = None
        if is_local(source) and os.path.isfile(source):
            self._recipe = [_digest_of_path(source), suffix_of(source), suffix_of(target), _deciding_settings(request)]

    def find(self) -> int | None:
        """The target's number of points, if there is a receipt for it as it is now."""
        with contextlib.suppress(OSError, ValueError):
            return int(self._path().read_text())
        return None

    def keep(self, count: int) -> None:
        """Vouch for the target as it is now."""
        with contextlib.suppress(OSError):
            path = self._path()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(count))

    def _path(self) -> Path:
        if self._recipe is None or not os.path.isfile(self._target):
            raise FileNotFoundError
        facts = [*self._recipe, _digest_of_path(self._target)]
        text = json.dumps(facts, sort_keys=True, default=lambda numbers: np.asarray(numbers).tolist())
        name = hashlib.sha256(text.encode()).hexdigest()
        folder = os.environ.get("PCAC_RECEIPTS_DIR") or platformdirs.user_cache_path("pcac", False) / "receipts"
        return Path(folder, name[:2], name[2:])


def prove_by_converting(
    request: Request, source: FilePath, target: FilePath, progress: Progress | None, executor: Executor | None
) -> int:
    """Convert to a temporary file and compare. Return the number of points, or raise FileExistsError with the cause."""

    def refusal(cause: str) -> FileExistsError:
        return FileExistsError(errno.EEXIST, f"File exists and {cause}", name_of(target))

    if not os.path.isfile(target):
        raise refusal("is not a plain file")
    suffix = api.foreign_suffix(target, request.options, request.to)
    with tempfile.TemporaryFile() as fresh, open(target, "rb") as found:
        count = carry_out(dataclasses.replace(request, to=suffix or ".pcac"), source, fresh, progress, executor).count
        if _digest_of(found) == _digest_of(fresh):
            return count
        if suffix is not None:
            raise refusal(_foreign_difference(found, fresh))
        if difference := _pcac_difference(found, fresh, request):
            raise refusal(difference)
    return count


def _deciding_settings(request: Request) -> dict[str, Any]:
    """All of a request that bears on the output's bytes."""
    settings = vars(request) | vars(Options(**request.options)) | {"frame": repr(request.frame)}
    return {name: settings[name] for name in settings.keys() - {"options", "threads", "max_bytes", "checks_drop"}}


def _foreign_difference(found: BinaryIO, fresh: BinaryIO) -> str:
    found_bytes, fresh_bytes = found.seek(0, os.SEEK_END), fresh.seek(0, os.SEEK_END)
    sizes = "other bytes" if found_bytes == fresh_bytes else f"{found_bytes:,} bytes, not {fresh_bytes:,}"
    return f"has {sizes}: it is not whole, or was made from another input or with other options"


def _pcac_difference(found: BinaryIO, fresh: BinaryIO, request: Request) -> str | None:
    """How two .pcac files differ in what they hold. Another release may well code the same cloud in other bytes."""
    try:
        if holds_frames(found, ".pcac") != holds_frames(fresh, ".pcac"):
            return "was made from another input"
        with contextlib.ExitStack() as stack:
            if holds_frames(fresh, ".pcac"):
                old, new = (stack.enter_context(FrameReader(file, **request.limits)) for file in (found, fresh))
                difference = _frames_difference(old, new)
            else:
                difference = _cloud_difference(
                    *(stack.enter_context(Reader(file, **request.limits)) for file in (found, fresh))
                )
        return difference or (None if verify(found, **request.limits) else "is not whole")
    except CorruptError:
        return "is not whole"


def _frames_difference(old: FrameReader, new: FrameReader) -> str | None:
    if len(old) != len(new):
        return f"holds {len(old):,} frames, not {len(new):,}"
    if old.names != new.names or old.times.tolist() != new.times.tolist():
        return "holds other frames: it was made from another input"
    return next(filter(None, (_cloud_difference(old.open(at), new.open(at)) for at in range(len(old)))), None)


def _cloud_difference(old: Reader, new: Reader) -> str | None:
    if difference := _header_difference(old.info, new.info):
        return difference
    if _digests_of_fields(old) != _digests_of_fields(new):
        return "holds other values: it was made from another input"
    if not is_same_metadata(old.metadata, new.metadata):
        return "holds other metadata: it was made from another input or with other options"
    return None


def _header_difference(old: Info, new: Info) -> str | None:
    if old.count != new.count:
        return f"holds {old.count:,} points, not {new.count:,}"
    if names := sorted({field.name for field in {*old.fields} ^ {*new.fields}}):
        return f"holds other fields ({', '.join(names)})"
    option = next((option for name, option in _SETTINGS.items() if getattr(old, name) != getattr(new, name)), None)
    return option and f"was made with other options ({option})"


def is_same_metadata(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """An embedding does not count: `pcac shapes embed` adds one to a finished file."""
    old, new = old | {"embedding": None}, new | {"embedding": None}
    for key, later in _LATER_FACTS.items():
        old_facts, new_facts = old.get(key, {}), new.get(key, {})
        if isinstance(old_facts, dict) and isinstance(new_facts, dict):
            ignored = dict.fromkeys(later & (old_facts.keys() ^ new_facts.keys()))
            old[key], new[key] = old_facts | ignored, new_facts | ignored
    return _is_same(old, new)


def _is_same(old: Any, new: Any) -> bool:
    """Bit for bit, whatever the order of a dictionary's keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_same(old[key], new[key]) for key in old)
    return values.pack(old) == values.pack(new)


def _digests_of_fields(reader: Reader) -> list[bytes]:
    """They do not depend on how the points are cut into chunks."""
    digests = [hashlib.sha256() for _ in reader.info.fields]
    for batch in reader:
        for digest, array in zip(digests, arrays_of(batch), strict=True):
            digest.update(array.tobytes())
    return [digest.digest() for digest in digests]


def _digest_of_path(path: FilePath) -> str:
    with open(path, "rb") as file:
        return _digest_of(file)


def _digest_of(file: Any) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()
