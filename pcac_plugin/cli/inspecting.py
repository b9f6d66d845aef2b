"""`pcac verify`, `recover` and `overviews`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, paths, pipes

files_argument = click.argument("names", metavar="FILE...", nargs=-1, required=True)


@click.command(cls=common.SectionedCommand, short_help="Check files for damage, and name the bad chunks or frames.")
@files_argument
@common.json_option
@flags.threads
@flags.max_bytes
def verify(names: Sequence[str], as_json: bool, **settings: Any) -> None:
    """Check every checksum and decode every chunk of .pcac files or folders. Exits with 1 if any is damaged."""

    def check(path: str, file: Any) -> bool:
        with console.progress_bar(os.path.basename(path)) as progress:
            report = pcac.verify(file, progress=progress, **settings)
        if as_json:
            console.say_json({"file": path, "ok": report.ok, **dataclasses.asdict(report)})
        elif report.ok:
            console.say(f"{path}: ok, {console.contents(report.count, report.frames)}")
        else:
            console.complain(f"{path}: damaged: {_problems(report)}; 'pcac recover' saves what is sound")
        return report.ok

    for_each(paths.find_inputs(names, paths.PCAC), check)


@click.command(cls=common.SectionedCommand, short_help="Save the sound chunks or frames of a damaged file.")
@click.argument("source", metavar="DAMAGED")
@click.argument("target", metavar="OUTPUT")
@common.force_option
@flags.threads
@flags.max_bytes
def recover(source: str, target: str, force: bool, **settings: Any) -> None:
    """Copy every sound chunk or frame of DAMAGED to a new .pcac file, even if it is cut off, and say what is gone."""
    if not paths.has_suffix(target, paths.PCAC) and not pipes.is_stream(target):
        raise click.UsageError(f"the output must be a .pcac file, not {target}")
    common.check_output(target, force, source)
    pipes.refuse_terminal(target)
    with (
        pipes.reading(source) as damaged,
        pipes.writing(target) as file,
        console.progress_bar(os.path.basename(source)) as progress,
    ):
        report = pcac.recover(damaged, file, progress=progress, **settings)
    saved = console.contents(
        report.count - report.lost_points, report.frames and report.frames - len(report.bad_frames)
    )
    # A file of frames may be torn where no index says what should follow.
    is_all_saved = not (report.lost_points or report.lost_metadata) if report.frames is None else report.ok
    found = "; ".join(
        filter(None, ["none is lost" * is_all_saved, "metadata is lost" * report.lost_metadata, _problems(report)])
    )
    console.say(f"{source} -> {target}: {saved} recovered; {found}", err=pipes.is_standard_output(target))


@click.command(cls=common.SectionedCommand, short_help="Add overviews to large files that have none.")
@files_argument
@flags.threads
@flags.max_bytes
def overviews(names: Sequence[str], **settings: Any) -> None:
    """Add an overview to each .pcac file, so that `view` and --max-points are quick. Its points are not coded again.

    Large files get one when they are written, so this is for those of release 1.0.0.
    """
    from pcac_plugin.api.sequences import holds_frames

    def add(path: str, file: Any) -> bool:
        if file is not path or paths.is_url(path):
            raise ValueError("an overview is added in place, so it needs a local file")
        if holds_frames(path, "pcac"):
            console.say(f"{path}: holds frames, which get no overview")
            return True
        with console.progress_bar(os.path.basename(path)) as progress:
            points = pcac.add_overviews(path, progress=progress, **settings)
        console.say(f"{path}: " + (f"has an overview of {points:,} points" if points else "too small for an overview"))
        return True

    for_each(paths.find_inputs(names, paths.PCAC), add)


def for_each(inputs: list[paths.Input], action: Callable[[str, Any], bool]) -> None:
    """Call `action` with each input's name and file. Go on after one that fails, and fail at the end."""
    all_sound = True
    for path, _, _ in inputs:
        try:
            with pipes.reading(path) as file:
                all_sound &= action(path, file)
        except (BrokenPipeError, click.UsageError):
            raise
        except Exception as error:
            console.complain(console.describe(error, path))
            all_sound = False
    if not all_sound:
        raise click.exceptions.Exit(1)


def _problems(report: pcac.Report) -> str:
    more = [f"and {len(report.problems) - 3:,} more"] if len(report.problems) > 3 else []
    return "; ".join([*report.problems[:3], *more])
