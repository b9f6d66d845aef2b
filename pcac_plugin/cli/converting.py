"""`pcac encode`, `decode` and `convert`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, paths, pipes, summaries

_SUFFIX_BY_FACTS = {"las": ".laz", "pcd": ".pcd", "e57": ".e57", "ptx": ".e57", "arrays": ".npy"}
_SWEEP_BY_ATTRIBUTES: dict[tuple[str, ...], str] = {("intensity",): ".bin", ("intensity", "ring"): ".pcd.bin"}
_TEXT = (".csv", ".pts", ".txt", ".xyz", ".xyzn", ".xyzrgb")

SuffixFor = Callable[[Any], str]  # the suffix of the output for an input, which is a path or a file

quiet_option = click.option("--quiet", is_flag=True, help="Print only errors.")
batch_flags = common.stacked(
    click.argument("names", metavar="INPUT... [OUTPUT]", nargs=-1, required=True),
    click.option("-o", "--output", metavar="PATH", help="The output, so that every argument is an input."),
    common.force_option,
    quiet_option,
    flags.threads,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    flags.folders,
)
encoding_flags = common.stacked(
    flags.quality, flags.coding, flags.selection, flags.source_format, flags.columns, flags.color_range
)


@click.command(cls=common.SectionedCommand, short_help="Compress files or folders to .pcac.")
@batch_flags
@encoding_flags
@flags.max_bytes
def encode(names: Sequence[str], output: str | None, **settings: Any) -> None:
    """Compress PLY, PCD, LAS, LAZ, E57, PTX, text, NumPy arrays or raw sweeps to .pcac.

    An INPUT is a file or a folder. OUTPUT is a .pcac file or a folder; without it, each output lies beside its input.
    Either may be -, for standard input or output. A batch that is run again skips the outputs that it has finished.
    """
    from pcac_plugin.formats import READABLE

    inputs, output = paths.split_output(names, output, READABLE)
    if _names_file(output) and not paths.has_suffix(output, paths.PCAC):
        raise click.UsageError(f"the output must be a .pcac file, or a folder such as {output}/")
    _run(inputs, output, READABLE, lambda source: ".pcac", **settings)


@click.command(cls=common.SectionedCommand, short_help="Turn .pcac files or folders back into another format.")
@batch_flags
@click.option("--to", "--format", "to", metavar="FORMAT", help="Such as ply. Default: each file's first format.")
@flags.selection
@flags.max_bytes
def decode(names: Sequence[str], output: str | None, to: str | None, **settings: Any) -> None:
    """Write .pcac files as PLY, PCD, LAS, LAZ, E57, text, NumPy arrays or raw sweeps.

    An INPUT is a file, a URL or a folder. OUTPUT is a file, whose suffix chooses the format, or a folder; without it,
    each output lies beside its input. Either may be -, for standard input or output. A batch that is run again skips
    the outputs that it has finished.
    """
    inputs, output = paths.split_output(names, output, paths.PCAC)
    suffix = _chosen_suffix(to, output, ())
    settings["format"] = "pcac" if all(map(pipes.is_stream, inputs)) else None
    _run(inputs, output, paths.PCAC, lambda source: suffix or _original_suffix(source), **settings)


@click.command(cls=common.SectionedCommand, short_help="Convert a file between any two formats.")
@click.argument("source", metavar="INPUT")
@click.argument("target", metavar="OUTPUT")
@click.option("--to", metavar="FORMAT", help="The output's format, if it is - or a pipe.")
@common.force_option
@quiet_option
@flags.threads
@encoding_flags
@flags.max_bytes
def convert(source: str, target: str, to: str | None, **settings: Any) -> None:
    """Convert INPUT to the format that OUTPUT's suffix names. The codec's options need a .pcac output.

    Either may be -, for standard input or output.
    """
    suffix = _chosen_suffix(to, target, paths.PCAC)
    if suffix is None and _is_nameless(target):
        raise click.UsageError(f"the output {target} has no suffix, so it needs --to FORMAT")
    _convert_one(source, target, lambda _: suffix or "", **settings)


def _run(
    names: Sequence[str],
    output: str | None,
    suffixes: tuple[str, ...],
    suffix_for: SuffixFor,
    exclude: Sequence[str],
    include: Sequence[str],
    **settings: Any,
) -> None:
    if len(names) == 1 and not paths.is_folder(names[0]):
        is_folder = output is not None and paths.names_folder(output)
        if pipes.is_stream(names[0]) and not paths.has_suffix(names[0], (*paths.PCAC, *suffixes)):
            if is_folder:
                raise click.UsageError(f"{names[0]} has no name to give a file in {output}; name the output file")
            output = output or pipes.STANDARD
        _convert_one(names[0], output, suffix_for, is_folder=is_folder, **settings)
    elif pipes.STANDARD in names:
        raise click.UsageError("standard input must be the only input")
    elif output and not paths.names_folder(output):
        raise click.UsageError(f"several inputs need a folder as their output, not the file {output}")
    else:
        inputs = paths.find_inputs(names, suffixes, paths.Patterns(exclude, include))
        _convert_many(inputs, paths.pair_outputs(inputs, output, suffix_for), **settings)


def _convert_one(
    name: str,
    output: str | None,
    suffix_for: SuffixFor,
    force: bool,
    quiet: bool,
    is_folder: bool = False,
    scheduler: str | None = None,
    **settings: Any,
) -> None:
    """Without an `output` the result lies beside the input, and with `is_folder` it lies inside `output`."""
    from pcac_plugin.api.convert import make_folder_for

    keywords = flags.given(settings)
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(pipes.reading(name))
        if output is None or is_folder:
            [(_, output)] = paths.pair_outputs([paths.named_input(name)], output, lambda _: suffix_for(source))
        common.check_output(output, force, name)
        to = suffix_for(source) if _is_nameless(output) else None
        if to not in _TEXT:
            pipes.refuse_terminal(output)
        stack.enter_context(console.naming(name, output))
        target, executor = stack.enter_context(pipes.writing(output)), stack.enter_context(_executor(scheduler))
        progress = stack.enter_context(console.progress_bar(os.path.basename(name), quiet=quiet))
        progress(0, None)
        make_folder_for(target)
        outcome = pcac.convert(source, target, to=to, progress=progress, executor=executor, **keywords)
        line = None if quiet else summaries.of_file(outcome, keywords, name, output, to)
    if line:
        console.say(line, err=pipes.is_standard_output(output))


def _convert_many(
    inputs: list[paths.Input],
    pairs: list[tuple[str, str]],
    force: bool,
    quiet: bool,
    scheduler: str | None,
    **settings: Any,
) -> None:
    keywords, totals = flags.given(settings), summaries.Totals()
    input_at = {each.path: each for each in inputs}
    with (
        _executor(scheduler) as executor,
        console.progress_bar("all", "files", quiet=quiet) as count_files,
        console.progress_bar("this file", quiet=quiet) as count_points,
    ):
        count_files(0, len(pairs))
        outcomes = pcac.convert_many(pairs, overwrite=force, progress=count_points, executor=executor, **keywords)
        for done, outcome in enumerate(outcomes, 1):
            count_files(done, len(pairs))
            if isinstance(outcome.error, pcac.PcacError) and paths.is_note(input_at[outcome.source]):
                console.say(f"{outcome.source}: passed over, as it is not a table of points", err=True)
                totals.passed_over += 1
                continue
            totals.add(outcome)
            if outcome.error is not None:
                console.complain(console.describe(outcome.error, outcome.source, outcome.target))
            elif not quiet:
                console.say(summaries.of_file(outcome, keywords, outcome.source, outcome.target))
    if not quiet:
        console.say(totals.line(keywords))
    if totals.failed or totals.passed_over == len(pairs):
        raise click.exceptions.Exit(1)


def _executor(scheduler: str | None) -> contextlib.AbstractContextManager[Any]:
    return pcac.dask_executor(scheduler) if scheduler else contextlib.nullcontext()


def _names_file(output: str | None) -> TypeGuard[str]:
    """Whether an output is one file, whose suffix names its format."""
    return output is not None and not paths.names_folder(output) and not _is_nameless(output)


def _is_nameless(output: str) -> bool:
    """Whether an output is a stream without the suffix of a format."""
    from pcac_plugin.formats import WRITABLE

    return pipes.is_stream(output) and not paths.has_suffix(output, (*paths.PCAC, *WRITABLE))


def _chosen_suffix(to: str | None, output: str | None, also: tuple[str, ...]) -> str | None:
    """The suffix that --to names, if it was given. It may be that of any other format, or one of `also`."""
    if to is None:
        return None
    from pcac_plugin.formats import WRITABLE

    suffix, known = flags.suffix(to), (*also, *WRITABLE)
    if suffix not in known:
        raise click.UsageError(f"--to must be one of {', '.join(each[1:] for each in known)}, not {to!r}")
    if _names_file(output) and not paths.has_suffix(output, (suffix,)):
        raise click.UsageError(f"--to {to} does not match the suffix of {output}")
    return suffix


def _original_suffix(source: Any) -> str:
    """The format that a file came from, as far as its name or its metadata tells, and else PLY."""
    from pcac_plugin.formats import WRITABLE, suffix_of

    if (kept := suffix_of(getattr(source, "name", source)[: -len(".pcac")])) in WRITABLE:
        return kept
    if isinstance(source, str) and pipes.is_stream(source):  # one of a batch, which a look would empty
        return ".ply"
    with contextlib.suppress(Exception), pcac.open(source) as reader:  # converting it will say what is wrong
        metadata = reader.metadata
        stated = [metadata[key].get("suffix") for key in ("las", "text") if isinstance(metadata.get(key), dict)]
        if "sweep" in metadata:
            stated.append(_SWEEP_BY_ATTRIBUTES.get(reader.info.attributes))
        if isinstance(metadata.get("arrays"), dict) and "entries" in metadata["arrays"]:
            stated.append(".npz")
        stated += [suffix for key, suffix in _SUFFIX_BY_FACTS.items() if key in metadata]
        return next((suffix for suffix in stated if suffix in WRITABLE), ".ply")
    return ".ply"
