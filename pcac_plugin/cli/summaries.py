"""The line that a conversion prints for each file, and the last line of a batch."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pcac_plugin as pcac
from pcac_plugin.cli import console, paths

_NAMED = 3


def of_file(
    outcome: pcac.Conversion, keywords: Mapping[str, Any], source: str, target: str, to: str | None = None
) -> str:
    """`source` and `target` are the names to show, and `to` the target's format if its name does not tell."""
    route = f"{source} -> {target}"
    if outcome.skipped:
        return f"{route}: skipped, as it is done (--force writes it again)"
    if outcome.empty:
        return f"{source}: no points in the box, so {target} is not written"
    source_bytes = 0 if _takes_a_part(keywords) else outcome.source_bytes or _size_of_copy(outcome.source)
    target_bytes = outcome.target_bytes or _size_of_copy(outcome.target)
    encoded = paths.has_suffix(to or target, paths.PCAC)
    coded_bytes = target_bytes if encoded else source_bytes if paths.has_suffix(source, paths.PCAC) else 0
    parts = [console.contents(outcome.count, outcome.frames), _sizes(source_bytes, target_bytes)]
    if outcome.count and coded_bytes:
        parts.append(f"{8 * coded_bytes / outcome.count:.2f} bits/point")
    remark = _remark_on_size(outcome, keywords) + _remark_on_loss(outcome, keywords) if encoded else ""
    return f"{route}: {', '.join(parts)}, {outcome.seconds:.2f} s{remark}"


def of_note(path: str) -> str:
    return f"{path}: passed over, as it is not a table of points"


def of_topics(path: str, left: Sequence[str]) -> str:
    return f"{path}: left the other topics: {', '.join(left)}"


def of_sidecars(left: Sequence[str]) -> str:
    """Names the first few files of each suffix."""
    by_suffix: dict[str, list[str]] = {}
    for path in left:
        by_suffix.setdefault(os.path.splitext(path)[1].lower(), []).append(path)
    groups = [
        ", ".join(files[:_NAMED]) + (f" and {len(files) - _NAMED:,} more {suffix}" if files[_NAMED:] else "")
        for suffix, files in by_suffix.items()
    ]
    return f"left {console.plural(len(left), 'other file')}: {'; '.join(groups)}"


@dataclass
class Totals:
    """What a batch has done so far."""

    written: int = 0
    skipped: int = 0
    passed_over: int = 0
    empty: int = 0
    failed: int = 0
    source_bytes: int = 0  # of the files written
    target_bytes: int = 0
    started: float = field(default_factory=time.perf_counter)

    def add(self, outcome: pcac.Conversion) -> None:
        if outcome.error is not None:
            self.failed += 1
        elif outcome.empty:
            self.empty += 1
        elif outcome.skipped:
            self.skipped += 1
        else:
            self.written += 1
            self.source_bytes += outcome.source_bytes
            self.target_bytes += outcome.target_bytes

    def line(self, keywords: Mapping[str, Any]) -> str:
        parts = [f"{console.plural(self.written, 'file')} written"]
        if self.written:
            parts.append(_sizes(0 if _takes_a_part(keywords) else self.source_bytes, self.target_bytes))
        others = {
            "skipped": self.skipped,
            "passed over": self.passed_over,
            "outside the box": self.empty,
            "failed": self.failed,
        }
        parts += [f"{count:,} {fate}" for fate, count in others.items() if count]
        return ", ".join([*parts, f"{time.perf_counter() - self.started:.1f} s"])


def _takes_a_part(keywords: Mapping[str, Any]) -> bool:
    """If so, the size of the whole input is no measure of the output."""
    return not keywords.keys().isdisjoint(["bounds", "attributes", "frame", "max_points"])


def _remark_on_size(outcome: pcac.Conversion, keywords: Mapping[str, Any]) -> str:
    """The settings that a size was met with."""
    if keywords.get("size_bytes") is None or outcome.frames is not None:
        return ""
    info = pcac.info(outcome.target)
    found = [f"{name} = {value:g}" for name in ("resample", "splat_q", "q") if (value := getattr(info, name))]
    return f"; {', '.join(found) or 'it fits with no further loss'}"


def _remark_on_loss(outcome: pcac.Conversion, keywords: Mapping[str, Any]) -> str:
    """Says so if lossy colour was asked for and not used."""
    if not pcac.Options(q=keywords.get("q"), psnr=keywords.get("psnr"), bpp=keywords.get("bpp")).lossy_color:
        return ""
    if outcome.frames == 0:
        return ""
    info = pcac.info(outcome.target, frame=0 if outcome.frames else None)
    is_rounded = any((info.precision, info.resample, info.splat_q, info.steps))
    if "colors" not in info.attributes or not info.count:
        advice = " (splats take --splat-q)" if "f_dc" in info.attributes and not info.splat_q else ""
        return f"; {'only rounded' if is_rounded else 'stayed exact'}, as it has no colours{advice}"
    coders = {stream.coder for stream in info.streams if stream.field == "colors"}
    if "exact_color" not in coders or outcome.frames:  # the mark of a chunk whose exact colours were smaller
        return ""
    # Rounded colours have the same coder as exact ones, so their streams do not tell whether any chunk is lossy.
    if info.chunks > 1 and (info.profile == "rounded" or any(str(info.profile) in coder for coder in coders)):
        return "; colours stayed exact in the chunks where that is smaller"
    return f"; {'colours ' if is_rounded else ''}stayed exact, which is smaller"


def _size_of_copy(file: Any) -> int:
    """The size of the temporary file that stands for a stream, or 0 for anything else."""
    return file.seek(0, os.SEEK_END) if hasattr(file, "seek") else 0


def _sizes(source_bytes: int, target_bytes: int) -> str:
    if not 0 < target_bytes < source_bytes:
        return console.size(target_bytes)
    return f"{console.size(target_bytes)} ({target_bytes / source_bytes:.1%} of {console.size(source_bytes)})"
