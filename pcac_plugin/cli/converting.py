"""`pcac encode`, `decode` and `convert`."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, paths

_SUFFIX_BY_FACTS = {"las": ".laz", "pcd": ".pcd"}
_SWEEP_BY_ATTRIBUTES: dict[tuple[str, ...], str] = {("intensity",): ".bin", ("intensity", "ring"): ".pcd.bin"}

batch_flags = common.stacked(
    click.argument("names", metavar="INPUT... [OUTPUT]", nargs=-1, required=True),
    click.option("-o", "--output", metavar="PATH", help="The output, so that every argument is an input."),
    common.force_option,
    click.option("--quiet", is_flag=True, help="Print only errors."),
    flags.threads,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)
encoding_flags = common.stacked(flags.quality, flags.coding, flags.selection, flags.columns, flags.color_range)


@click.command(cls=common.SectionedCommand, short_help="Compress files or folders to .pcac.")
@batch_flags
@encoding_flags
@flags.max_bytes
def encode(names: Sequence[str], output: str | None, **settings: Any) -> None:
    """Compress PLY, PCD, LAS, LAZ, E57, PTX, text or raw sweeps to .pcac.

    An INPUT is a file or a folder. OUTPUT is a .pcac file or a folder; without it, each output lies beside its input.
    A batch that is run again skips the outputs that it has finished.
    """
    from pcac_plugin.formats import READABLE

    inputs, output = paths.split_output(names, output, READABLE)
    if output and not paths.names_folder(output) and not paths.has_suffix(output, paths.PCAC):
        raise click.UsageError(f"the output must be a .pcac file, or a folder such as {output}/")
    _run(inputs, output, READABLE, lambda source: ".pcac", **settings)


@click.command(cls=common.SectionedCommand, short_help="Turn .pcac files or folders back into another format.")
@batch_flags
@click.option("--to", "--format", "to", metavar="FORMAT", help="Such as ply. Default: each file's first format.")
@flags.selection
@flags.max_bytes
def decode(names: Sequence[str], output: str | None, to: str | None, **settings: Any) -> None:
    """Write .pcac files as PLY, PCD, LAS, LAZ, text or raw sweeps.

    An INPUT is a file, a URL or a folder. OUTPUT is a file, whose suffix chooses the format, or a folder; without it,
    each output lies beside its input. A batch that is run again skips the outputs that it has finished.
    """
    inputs, output = paths.split_output(names, output, paths.PCAC)
    suffix = _chosen_suffix(to, output)
    _run(inputs, output, paths.PCAC, lambda source: suffix or _original_suffix(source), **settings)


@click.command(cls=common.SectionedCommand, short_help="Convert a file between any two formats.")
@click.argument("source", metavar="INPUT")
@click.argument("target", metavar="OUTPUT")
@common.force_option
@click.option("--quiet", is_flag=True, help="Print only errors.")
@flags.threads
@encoding_flags
@flags.max_bytes
def convert(source: str, target: str, **settings: Any) -> None:
    """Convert INPUT to the format that OUTPUT's suffix names. The codec's options need a .pcac output."""
    _convert([(source, target)], is_batch=False, **settings)


def _run(
    names: Sequence[str],
    output: str | None,
    suffixes: tuple[str, ...],
    suffix_for: Callable[[str], str],
    **settings: Any,
) -> None:
    is_batch = len(names) > 1 or os.path.isdir(names[0])
    if output is None or paths.names_folder(output):
        pairs = paths.pair_outputs(paths.find_inputs(names, suffixes), output, suffix_for)
    elif is_batch:
        raise click.UsageError(f"several inputs need a folder as their output, not the file {output}")
    else:
        pairs = [(names[0], output)]
    _convert(pairs, is_batch, **settings)


def _convert(
    pairs: list[tuple[str, str]],
    is_batch: bool,
    force: bool,
    quiet: bool,
    scheduler: str | None = None,
    **settings: Any,
) -> None:
    keywords, started, outcomes = flags.given(settings), time.perf_counter(), []
    if not is_batch:
        common.check_output(pairs[0][1], force, pairs[0][0])
    with (
        pcac.dask_executor(scheduler) if scheduler else contextlib.nullcontext() as executor,
        console.progress_bar("all", "files", quiet=quiet or not is_batch) as count_files,
        console.progress_bar("this file" if is_batch else os.path.basename(pairs[0][0]), quiet=quiet) as count_points,
    ):
        count_files(0, len(pairs))
        if not is_batch:
            count_points(0, None)
        overwrite = force or not is_batch
        for outcome in pcac.convert_many(
            pairs, overwrite=overwrite, progress=count_points, executor=executor, **keywords
        ):
            outcomes.append(outcome)
            count_files(len(outcomes), len(pairs))
            if outcome.error is not None:
                console.complain(console.describe(outcome.error, outcome.source, outcome.target))
            elif not quiet:
                console.say(_summary(outcome))
    if is_batch and not quiet:
        console.say(_total(outcomes, time.perf_counter() - started))
    if any(outcome.error is not None for outcome in outcomes):
        raise click.exceptions.Exit(1)


def _summary(outcome: pcac.Conversion) -> str:
    route = f"{outcome.source} -> {outcome.target}"
    if outcome.skipped:
        return f"{route}: skipped, as it exists (--force writes it again)"
    coded_bytes = outcome.target_bytes if paths.has_suffix(outcome.target, paths.PCAC) else outcome.source_bytes
    parts = [console.plural(outcome.count, "point"), _sizes(outcome.source_bytes, outcome.target_bytes)]
    if outcome.count and coded_bytes and any(paths.has_suffix(p, paths.PCAC) for p in (outcome.source, outcome.target)):
        parts.append(f"{8 * coded_bytes / outcome.count:.2f} bits/point")
    return f"{route}: {', '.join(parts)}, {outcome.seconds:.2f} s"


def _total(outcomes: list[pcac.Conversion], seconds: float) -> str:
    written = [outcome for outcome in outcomes if outcome.error is None and not outcome.skipped]
    skipped = sum(outcome.skipped for outcome in outcomes)
    parts = [f"{console.plural(len(written), 'file')} written"]
    if written:
        parts.append(_sizes(sum(each.source_bytes for each in written), sum(each.target_bytes for each in written)))
    others = {"skipped": skipped, "failed": len(outcomes) - len(written) - skipped}
    return ", ".join([*parts, *(f"{count:,} {fate}" for fate, count in others.items() if count), f"{seconds:.1f} s"])


def _sizes(source_bytes: int, target_bytes: int) -> str:
    if not 0 < target_bytes < source_bytes:
        return console.size(target_bytes)
    return f"{console.size(target_bytes)} ({target_bytes / source_bytes:.1%} of {console.size(source_bytes)})"


def _chosen_suffix(to: str | None, output: str | None) -> str | None:
    """The suffix that --to names, if it was given."""
    if to is None:
        return None
    from pcac_plugin.formats import WRITABLE

    suffix = "." + to.lower().removeprefix(".")
    if suffix not in WRITABLE:
        raise click.UsageError(f"--to must be one of {', '.join(known[1:] for known in WRITABLE)}, not {to!r}")
    if output and not paths.names_folder(output) and not paths.has_suffix(output, (suffix,)):
        raise click.UsageError(f"--to {to} does not match the suffix of {output}")
    return suffix


def _original_suffix(source: str) -> str:
    """The format that a file came from, as far as its name or its metadata tells, and else PLY."""
    from pcac_plugin.formats import WRITABLE, suffix_of

    if (kept := suffix_of(source[: -len(".pcac")])) in WRITABLE:
        return kept
    with contextlib.suppress(pcac.PcacError, OSError), pcac.open(source) as reader:  # converting it will say why
        text = reader.metadata.get("text")
        if isinstance(text, dict) and str(text.get("suffix")) in WRITABLE:
            return text["suffix"]
        if "sweep" in reader.metadata:
            return _SWEEP_BY_ATTRIBUTES.get(reader.info.attributes, ".ply")
        return next((suffix for key, suffix in _SUFFIX_BY_FACTS.items() if key in reader.metadata), ".ply")
    return ".ply"
