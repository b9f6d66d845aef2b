"""From a command's argument to the clouds in it: a file's, a folder's, or frames."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import console, paths, summaries

if TYPE_CHECKING:
    from pcac_plugin.api.frame_choice import FrameSequence
    from pcac_plugin.api.request import Request


def cloud_files(
    names: Sequence[str],
    patterns: paths.Patterns = paths.EVERYTHING,
    left: list[str] | None = None,
    but: str = "",
    prefer_pcac: bool = False,
) -> list[paths.Input]:
    """The clouds among the files named and in the folders named, in natural order, less notes and the file `but`.

    A folder may hold the same clouds twice, as .pcac and in other formats. If it has both kinds, only one is taken.
    """
    found = paths.find_inputs(names, (*readable(), *paths.PCAC), patterns, left)
    found = [each for each in found if os.path.abspath(each.path) != os.path.abspath(but)]
    preferred = [each for each in found if each.is_named or _is_pcac(each.path) == prefer_pcac]
    others = [each for each in found if not each.is_named and _is_pcac(each.path) != prefer_pcac]
    found = [each for each in preferred if not _passes_over(each)]
    if all(each.is_named for each in found):
        found += [each for each in others if not _passes_over(each)]
    if not found:
        raise click.ClickException(f"{', '.join(names)}: no clouds there")
    return paths.in_natural_order(found)


def _passes_over(each: paths.Input) -> bool:
    if not paths.is_note(each):
        return False
    try:
        pcac.read(each.path)
    except pcac.PcacError:
        console.say(summaries.of_note(each.path), err=True)
        return True
    return False


def readable() -> tuple[str, ...]:
    """The suffixes that a folder's inputs have. Recordings are among them if the `ros` extra is installed."""
    from pcac_plugin.formats import READABLE, ros

    return (*READABLE, *(ros.SUFFIXES if importlib.util.find_spec("rosbags") else ()))


def has_frames(source: Any, request: Request) -> bool:
    """Of a file, a list of tiles, or a dictionary of files by their frames' names."""
    from pcac_plugin.api.sequences import holds_frames

    if isinstance(source, dict | list):
        return isinstance(source, dict)
    return holds_frames(source, None if _is_pcac(source) else request.format)


def request_for(source: Any, request: Request) -> Request:
    """A command's flags serve all its inputs: --from does not apply to .pcac, nor --frame to a single cloud."""
    frame = request.frame if request.frame is not None and has_frames(source, request) else None
    return dataclasses.replace(request, format=None if _is_pcac(source) else request.format, frame=frame)


def read(source: Any, request: Request) -> pcac.Cloud:
    """One whole cloud: a file's, one frame, or tiles joined."""
    from pcac_plugin.api.sequences import read_one

    request = request_for(source, request)
    if has_frames(source, request):
        return with_color_range(read_one(source, request), request)
    keywords = {name: getattr(request, name) for name in ("bounds", "columns", "format", "max_points")}
    return with_color_range(pcac.read(source, **keywords, **request.limits), request)


def with_color_range(cloud: pcac.Cloud, request: Request) -> pcac.Cloud:
    if color_range := request.options.get("color_range"):
        cloud.color_range = color_range
    return cloud


@contextlib.contextmanager
def batches(source: Any, request: Request) -> Iterator[Iterator[pcac.Cloud]]:
    """One cloud, in batches."""
    from pcac_plugin.api.convert import open_points

    with open_points(source, request_for(source, request)) as points:
        yield points.batches


def sequence(source: Any, request: Request) -> contextlib.AbstractContextManager[FrameSequence]:
    from pcac_plugin.api.sequences import open_sequence

    return open_sequence(source, request_for(source, request))


def _is_pcac(source: Any) -> bool:
    return paths.has_suffix(str(getattr(source, "name", source)), paths.PCAC)
