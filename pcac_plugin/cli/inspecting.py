"""`pcac info`, `verify` and `recover`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, paths, pipes

files_argument = click.argument("names", metavar="FILE...", nargs=-1, required=True)


@click.command(short_help="Show a file's header and the size of each stream.")
@files_argument
@common.json_option
def info(names: Sequence[str], as_json: bool) -> None:
    """Show what .pcac files hold and where their bytes go, without reading their points."""

    def show(path: str, file: Any) -> bool:
        from pcac_plugin.model import crs

        with pcac.open(file) as reader:
            facts, system = reader.info, crs.describe(reader.metadata)
        if as_json:
            console.say_json(_plain(path, facts) | {"crs": system})
        else:
            _print_info(path, facts, system)
        return True

    _for_each(names, show)


@click.command(cls=common.SectionedCommand, short_help="Check files for damage, and name the bad chunks.")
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
            console.say(f"{path}: ok, {console.plural(report.count, 'point')}")
        else:
            console.complain(f"{path}: damaged: {_problems(report)}; 'pcac recover' saves what is sound")
        return report.ok

    _for_each(names, check)


@click.command(cls=common.SectionedCommand, short_help="Save the sound chunks of a damaged file.")
@click.argument("source", metavar="DAMAGED")
@click.argument("target", metavar="OUTPUT")
@common.force_option
@flags.threads
@flags.max_bytes
def recover(source: str, target: str, force: bool, **settings: Any) -> None:
    """Copy every sound chunk of DAMAGED to a new .pcac file, even if its end is cut off, and count what is gone."""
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
    saved = console.plural(report.count - report.lost_points, "point")
    found = _problems(report) if report.lost_points else "; ".join(["none is lost", *report.problems[:3]])
    console.say(f"{source} -> {target}: {saved} recovered; {found}", err=pipes.is_standard_output(target))


def _for_each(names: Sequence[str], action: Callable[[str, Any], bool]) -> None:
    """Call `action` with each input's name and file. Go on after one that fails, and fail at the end."""
    all_sound = True
    for path, _, _ in paths.find_inputs(names, paths.PCAC, paths.Patterns()):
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


def _plain(path: str, facts: pcac.Info) -> dict[str, Any]:
    """The fields of Info under their own names, with bits per point beside each size."""

    def rate(size_bytes: int) -> dict[str, float | None]:
        return {"bits_per_point": 8 * size_bytes / facts.count if facts.count else None}

    return {"file": path, **vars(facts), **rate(facts.size_bytes)} | {
        "model": facts.model.hex(),
        "fields": [field._asdict() for field in facts.fields],
        "streams": [stream._asdict() | rate(stream.size_bytes) for stream in facts.streams],
    }


def _print_info(path: str, facts: pcac.Info, system: dict[str, Any] | None) -> None:
    points, chunks = console.plural(facts.count, "point"), console.plural(facts.chunks, "chunk")
    console.say(f"{path}: {points} in {chunks}, {console.size(facts.size_bytes)}")
    rows = [("order", "kept" if facts.keep_order else "any")]
    if facts.bounds is not None:
        rows.append(("bounds", " to ".join("({:.9g}, {:.9g}, {:.9g})".format(*corner) for corner in facts.bounds)))
    if system is not None:
        rows.append(("crs", system["name"] + (f" (EPSG:{system['epsg']})" if system["epsg"] else "")))
    if "colors" in facts.attributes:
        lossy = {name: getattr(facts, name) for name in ("psnr", "bpp", "q", "r", "alpha", "beta")}
        settings = [f"{name} = {value:.6g}" for name, value in lossy.items() if value is not None]
        rows.append(("colour", ", ".join([facts.profile or "lossless", *settings, f"range {facts.color_range}"])))
    if steps := ({"positions": facts.precision} if facts.precision else {}) | facts.steps:
        rows.append(("rounded", ", ".join(f"{name} to steps of {step:g}" for name, step in steps.items())))
    console.say_table([*rows, ("model", facts.model.hex())], text_columns=2, indent="  ")
    console.say()
    console.say_table(_size_rows(facts), text_columns=3, indent="  ")


def _size_rows(facts: pcac.Info) -> list[tuple[str, ...]]:
    import numpy as np

    parts = []
    for name, dtype, shape in facts.fields:
        kind = np.dtype(dtype).name + "".join(f" x {side}" for side in shape)
        streams = [(coder, size) for field, coder, size in facts.streams if field == name] or [("", 0)]
        parts += [(name, kind, coder, size) for coder, size in streams]
    if facts.metadata_bytes:
        parts.append(("(metadata)", "", "", facts.metadata_bytes))
    parts.append(("(header, index)", "", "", facts.size_bytes - sum(part[-1] for part in parts)))
    parts.append(("total", "", "", facts.size_bytes))
    return [("field", "type", "stream", "bytes", "bits/point")] + [
        (*texts, f"{size:,}", f"{8 * size / facts.count:.3f}" if facts.count else "") for *texts, size in parts
    ]
