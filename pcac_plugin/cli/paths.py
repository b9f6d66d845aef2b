"""From the paths on a command line to files, and to the output of each."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

import click

from pcac_plugin.cli import pipes

PCAC = (".pcac",)

_ON_REQUEST = (".npy", ".npz")  # most arrays in a data set's folder are labels, poses or images
_ALSO_FOR_NOTES = (".txt", ".csv")
_NUMBER = r"[-+]?(\d+(\.\d*)?|\.\d+|nan)(e[-+]?\d+)?"
_POINT = re.compile(rf"(^| ){_NUMBER} {_NUMBER} {_NUMBER}( |$)", re.IGNORECASE)
_SAMPLE_BYTES = 1 << 16


class Input(NamedTuple):
    path: str
    relative: str  # where it belongs inside an output folder
    is_named: bool = True  # on the command line, and not found in a folder


class Patterns(NamedTuple):
    """The shell patterns of --exclude and --include. One may match a name or the end of a path, in any letter case."""

    exclude: Sequence[str] = ()
    include: Sequence[str] = ()

    def excludes(self, path: str) -> bool:
        return _matches(path, self.exclude)

    def includes(self, path: str) -> bool:
        return _matches(path, self.include) if self.include else not has_suffix(path, _ON_REQUEST)


EVERYTHING = Patterns()


def has_suffix(path: str, suffixes: tuple[str, ...]) -> bool:
    return path.lower().endswith(suffixes)


def is_url(path: str) -> bool:
    return "://" in path


def find_inputs(
    paths: Sequence[str], suffixes: tuple[str, ...], patterns: Patterns = EVERYTHING, left: list[str] | None = None
) -> list[Input]:
    """The files named, and those with one of `suffixes` at any depth of the folders named.

    The folders' other files are added to `left`, unless they are .pcac files or --exclude names them.
    """
    found: dict[str, Input] = {}
    for path in paths:
        name = os.path.basename(os.path.abspath(path))
        if patterns.excludes(path):
            continue
        if not is_folder(path):
            found[os.path.abspath(path)] = named_input(path)
            continue
        for file in _walk(path, patterns):
            if (has_suffix(file, suffixes) or (".db3" in suffixes and os.path.isdir(file))) and patterns.includes(file):
                relative = os.path.join(name if len(paths) > 1 else "", os.path.relpath(file, path))
                found.setdefault(os.path.abspath(file), Input(file, relative, is_named=False))
            elif left is not None and not has_suffix(file, PCAC):
                left.append(file)
    if not found:
        usual = ", ".join(suffix for suffix in suffixes if suffix not in _ON_REQUEST)
        hint = "; NumPy's files need --include '*.np[yz]'" if suffixes != PCAC else ""
        cause = "--include and --exclude leave no files" if any(patterns) else f"no {usual} files there{hint}"
        raise click.ClickException(f"{', '.join(paths)}: {cause}")
    return list(found.values())


def named_input(path: str) -> Input:
    name = os.path.basename(os.path.abspath(path))
    return Input(path, name.partition("?")[0] if is_url(path) else name)


def is_folder(path: str) -> bool:
    """A ROS 2 bag is a folder on disk, but one input."""
    if path == pipes.STANDARD or not os.path.isdir(path):
        return False
    from pcac_plugin.formats.ros import is_bag_folder

    return not is_bag_folder(path)


def in_natural_order(inputs: list[Input]) -> list[Input]:
    """With 9.ply before 10.ply."""

    def key(each: Input) -> list[str | int]:
        return [int(part) if at % 2 else part.lower() for at, part in enumerate(re.split("([0-9]+)", each.path))]

    return sorted(inputs, key=key)


def frame_names(inputs: list[Input]) -> dict[str, str]:
    """Each input's path, by its frame's name: its place in the inputs' common folder, less its suffix."""
    folder = os.path.commonpath([os.path.dirname(os.path.abspath(each.path)) for each in inputs])
    return by_stem([each._replace(relative=os.path.relpath(each.path, folder)) for each in inputs])


def by_stem(inputs: list[Input]) -> dict[str, str]:
    """Each input's path, by its relative path less its suffix. Inputs that differ only in their suffixes keep them."""
    places = {PurePath(each.relative).as_posix(): each.path for each in inputs}
    stems = Counter(map(stem_of, places))
    return {place if stems[stem_of(place)] > 1 else stem_of(place): path for place, path in places.items()}


def is_note(each: Input) -> bool:
    """Whether a file that a folder brought in is a readme, a calibration or the like, and no damaged cloud.

    It is if under half of its first lines could be points: three numbers in a row, and no "key:" before them.
    """
    if each.is_named or not has_suffix(each.path, _ALSO_FOR_NOTES):
        return False
    with open(each.path, "rb") as file:
        text = file.read(_SAMPLE_BYTES).decode("ascii", "ignore").replace("\0", "")  # digits survive in any encoding
    rows = [cells for line in text.splitlines() if (cells := re.findall(r'[^\s,;|"]+', line))]
    points = [row for row in rows if not row[0].endswith(":") and _POINT.search(" ".join(row))]
    return 2 * len(points) < len(rows) or not rows


def split_output(
    paths: Sequence[str], output: str | None, suffixes: tuple[str, ...]
) -> tuple[Sequence[str], str | None]:
    """The inputs, and the output: `output`, or else the last of several paths unless it has an input's suffix."""
    last = paths[-1]
    if output or len(paths) == 1:
        return paths, output
    is_input = ".db3" in suffixes and not is_folder(last) if os.path.isdir(last) else has_suffix(last, suffixes)
    if not is_input:
        return paths[:-1], last
    if len(paths) == 2 and not os.path.exists(last) and not is_url(last):
        raise click.UsageError(f"{last} is neither an input that exists nor an output that this command writes")
    return paths, None


def names_folder(path: str) -> bool:
    """Whether an output is a folder: one that exists, or a new name that ends in a slash or has no dot."""
    if path == pipes.STANDARD or os.path.exists(path):
        return path != pipes.STANDARD and os.path.isdir(path)
    return path.endswith(("/", os.sep)) or "." not in os.path.basename(path)


def pair_outputs(inputs: list[Input], folder: str | None, suffix_for: Callable[[str], str]) -> list[tuple[str, str]]:
    """Each input with its output, which lies in `folder` or else beside it.

    Inputs that differ only in their suffixes keep them: a.ply and a.las become a.ply.pcac and a.las.pcac.
    """
    places = [
        os.path.join(folder or "", each.relative) if folder or is_url(each.path) else each.path for each in inputs
    ]
    stems = Counter(map(stem_of, places))
    pairs = []
    for each, place in zip(inputs, places, strict=True):
        stem, suffix = stem_of(place), suffix_for(each.path)
        if suffix not in PCAC:
            stem = stem.removesuffix(suffix).removesuffix(".copc")  # only a COPC file may say that it is one
        elif stems[stem] > 1:
            stem = place
        pairs.append((each.path, stem + suffix))
    return pairs


def stem_of(path: str) -> str:
    if has_suffix(path, (".pcd.bin",)):
        return path[: -len(".pcd.bin")]
    return path.rstrip("/" + os.sep).removesuffix(PurePath(path).suffix)


def _matches(path: str, patterns: Sequence[str]) -> bool:
    text = "/" + PurePath(path).as_posix().lower()
    name = text.rpartition("/")[2]
    ends = (PurePath(pattern).as_posix().lower() for pattern in patterns)
    return any(fnmatchcase(text, "*/" + end.lstrip("/")) if "/" in end else fnmatchcase(name, end) for end in ends)


def _walk(folder: str, patterns: Patterns) -> Iterator[str]:
    """In order of name, without what is hidden or excluded, and without named pipes, which could wait for ever.

    A folder that cannot be listed is an error, not an empty one.
    """
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or patterns.excludes(entry.path):
            continue
        if not is_folder(entry.path):
            yield from [] if pipes.is_stream(entry.path) else [entry.path]
        elif not PurePath(os.path.realpath(folder)).is_relative_to(os.path.realpath(entry)):  # a link that loops
            yield from _walk(entry.path, patterns)
