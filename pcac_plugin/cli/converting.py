"""`pcac encode`, `decode` and `convert`."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeGuard

import click

from pcac_plugin.cli import common, console, flags, paths, pipes, sources
from pcac_plugin.cli.running import Runner


class Result(NamedTuple):
    """What an input becomes."""

    suffix: str
    is_folder: bool = False  # of files with that suffix, one for each frame; or a ROS 2 bag's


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
@click.option("--frames", "as_frames", is_flag=True, help="Pack all inputs into one file, as frames in natural order.")
@encoding_flags
@flags.max_bytes
def encode(
    names: Sequence[str],
    output: str | None,
    as_frames: bool,
    exclude: Sequence[str],
    include: Sequence[str],
    **settings: Any,
) -> None:
    """Compress PLY, PCD, LAS, LAZ, E57, PTX, text, NumPy arrays, raw sweeps or ROS recordings to .pcac.

    An INPUT is a file or a folder. OUTPUT is a .pcac file or a folder; without it, each output lies beside its input.
    Either may be -, for standard input or output. A batch that is run again skips the outputs that it has finished.
    """
    from pcac_plugin.formats import READABLE, ros

    inputs, output = paths.split_output(names, output, (*READABLE, *ros.SUFFIXES))
    if _names_file(output) and not paths.has_suffix(output, paths.PCAC):
        raise click.UsageError(f"the output must be a .pcac file, or a folder such as {output}/")
    runner, patterns, left = Runner(**settings), paths.Patterns(exclude, include), list[str]()
    if len(inputs) == 1 and not paths.is_folder(inputs[0]) and not (as_frames and _is_one_cloud(inputs[0])):
        _convert_one(runner, inputs[0], output, lambda source: Result(".pcac"))
    elif as_frames:
        _pack(runner, inputs, output, patterns)
    else:
        found = paths.find_inputs(_of_a_batch(inputs, output), sources.readable(), patterns, left)
        runner.mention_sidecars(left)
        by_path = {each.path: each for each in found}
        pairs = paths.pair_outputs(found, output, lambda source: ".pcac")
        runner.convert_many(pairs, is_note=lambda path: paths.is_note(by_path[path]))


@click.command(cls=common.SectionedCommand, short_help="Turn .pcac files or folders back into another format.")
@batch_flags
@click.option("--to", "--format", "to", metavar="FORMAT", help="Such as ply. Default: each file's first format.")
@flags.selection
@flags.max_bytes
def decode(
    names: Sequence[str],
    output: str | None,
    to: str | None,
    exclude: Sequence[str],
    include: Sequence[str],
    **settings: Any,
) -> None:
    """Write .pcac files as PLY, PCD, LAS, LAZ, COPC, E57, text, NumPy arrays, raw sweeps or ROS recordings.

    An INPUT is a file, a URL or a folder. OUTPUT is a file, whose suffix chooses the format, or a folder; without it,
    each output lies beside its input. Either may be -, for standard input or output. A batch that is run again skips
    the outputs that it has finished.

    Several inputs and one output file give one merged cloud. A file of frames and a folder give a file for each frame.
    """
    inputs, output = paths.split_output(names, output, paths.PCAC)
    suffix = _chosen_suffix(to, output, ())
    runner = Runner(**settings, format="pcac" if all(map(pipes.is_stream, inputs)) else None)
    result_for = functools.cache(functools.partial(_decoded, suffix=suffix, frame=settings["frame"]))
    if len(inputs) == 1 and not paths.is_folder(inputs[0]):
        _convert_one(runner, inputs[0], output, result_for, suffix)
        return
    found = paths.find_inputs(_of_a_batch(inputs, None), paths.PCAC, paths.Patterns(exclude, include))
    if output and not paths.names_folder(output):
        name = inputs[0] if len(inputs) == 1 else console.plural(len(found), "file")
        to = result_for(found[0].path).suffix if _is_nameless(output) else None
        runner.convert(name, [each.path for each in found], output, to)
        return
    pairs = paths.pair_outputs(
        found, output, lambda path: "" if result_for(path).is_folder else result_for(path).suffix
    )
    sequences = [(*pair, _format_of(result_for(pair[0]), suffix)) for pair in pairs if result_for(pair[0]).is_folder]
    runner.convert_many([pair for pair in pairs if not result_for(pair[0]).is_folder], sequences)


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
    suffix, runner = _chosen_suffix(to, target, paths.PCAC), Runner(**settings)
    if suffix is None and _is_nameless(target):
        raise click.UsageError(f"the output {target} has no suffix, so it needs --to FORMAT")
    with pipes.reading(source) as file:
        runner.convert(source, file, target, suffix if _is_nameless(target) else None)


def _convert_one(
    runner: Runner, name: str, output: str | None, result_for: Callable[[Any], Result], to: str | None = None
) -> None:
    """Without an `output` the result lies beside the input, or goes to standard output if the input has no name."""
    from pcac_plugin.formats import suffix_of

    is_folder = output is not None and paths.names_folder(output)
    is_nameless = pipes.is_stream(name) and not suffix_of(name)
    with pipes.reading(name) as source:
        if output is not None and not is_folder:
            runner.convert(name, source, output, result_for(source).suffix if _is_nameless(output) else None)
        elif is_nameless and output is None:
            runner.convert(name, source, pipes.STANDARD, result_for(source).suffix)
        elif (result := result_for(source)).is_folder:
            [(_, beside)] = paths.pair_outputs([paths.named_input(name)], None, lambda _: "")
            runner.convert_many([], [(source, output or beside, _format_of(result, to))])
        elif is_nameless:
            raise click.UsageError(f"{name} has no name to give a file in {output}; name the output file")
        else:
            [(_, target)] = paths.pair_outputs([paths.named_input(name)], output, lambda _: result.suffix)
            is_new_clip = is_folder and "bounds" in runner.keywords and not os.path.exists(target)
            runner.convert(name, source, target, write_empty=not is_new_clip)


def _format_of(folder: Result, to: str | None) -> str | None:
    """None lets each frame go back to its own format."""
    from pcac_plugin.formats.ros import BAG_FOLDER

    return BAG_FOLDER if folder.suffix == BAG_FOLDER else to


def _pack(runner: Runner, names: Sequence[str], output: str | None, patterns: paths.Patterns) -> None:
    if output is None or paths.names_folder(output):
        if len(names) > 1 or not paths.is_folder(names[0]):
            raise click.UsageError("--frames needs the name of the .pcac file to write")
        place, name = os.path.split(os.path.abspath(names[0]))
        output = os.path.relpath(os.path.join(output or place, f"{name}.pcac"))
    left: list[str] = []
    files = paths.frame_names(sources.cloud_files(_of_a_batch(names, None), patterns, left, but=output))
    runner.mention_sidecars(left, err=pipes.is_standard_output(output))
    runner.convert(names[0] if len(names) == 1 else console.plural(len(files), "file"), files, output, ".pcac")


def _is_one_cloud(name: str) -> bool:
    from pcac_plugin.api.sequences import holds_frames

    return not pipes.is_stream(name) and not holds_frames(name)


def _of_a_batch(names: Sequence[str], output: str | None) -> Sequence[str]:
    """The names, if they can be the inputs of a batch with this output."""
    if pipes.STANDARD in names:
        raise click.UsageError("standard input must be the only input")
    if output and not paths.names_folder(output):
        raise click.UsageError(f"several inputs need a folder as their output, or --frames to go into {output}")
    return names


def _names_file(output: str | None) -> TypeGuard[str]:
    """Whether an output is one file, whose suffix names its format."""
    return output is not None and not paths.names_folder(output) and not _is_nameless(output)


def _is_nameless(output: str) -> bool:
    """Whether an output is a stream without the suffix of a format."""
    return pipes.is_stream(output) and not paths.has_suffix(output, (*paths.PCAC, *_writable()))


def _writable() -> tuple[str, ...]:
    from pcac_plugin.formats import WRITABLE, ros

    return (*WRITABLE, *ros.SUFFIXES, ros.BAG_FOLDER)


def _chosen_suffix(to: str | None, output: str | None, also: tuple[str, ...]) -> str | None:
    """The suffix that --to names, if it was given. It may be that of any other format, or one of `also`."""
    if to is None:
        return None
    from pcac_plugin.api.foreign import as_suffix

    suffix, known = as_suffix(to), (*also, *_writable())
    if suffix not in known:
        raise click.UsageError(f"--to must be one of {', '.join(each[1:] for each in known)}, not {to!r}")
    if _names_file(output) and not paths.has_suffix(output, (suffix,)):
        raise click.UsageError(f"--to {to} does not match the suffix of {output}")
    return suffix


def _decoded(source: Any, suffix: str | None, frame: str | slice | None) -> Result:
    """What a .pcac file becomes: the format that `suffix` names, or else the one that it came from."""
    from pcac_plugin.api.convert import outline
    from pcac_plugin.api.request import Request
    from pcac_plugin.api.sequences import holds_frames
    from pcac_plugin.formats import origin, ros

    if isinstance(source, str) and pipes.is_stream(source):  # one of a batch, which a look would empty
        return Result(suffix or ".ply")
    has_frames = False
    with contextlib.suppress(Exception):  # converting it will say what is wrong
        has_frames, stem = holds_frames(source, "pcac"), paths.stem_of(getattr(source, "name", source))
        suffix = suffix or origin.original_suffix(outline(source, Request.of(format="pcac", frame=frame)), stem)
    if suffix == ros.BAG_FOLDER:
        return Result(suffix, is_folder=True)
    return Result(suffix or ".ply", is_folder=has_frames and suffix not in ros.SUFFIXES)
