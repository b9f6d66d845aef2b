"""From the paths on a command line to files, and to the output of each."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

import click

PCAC = (".pcac",)


class Input(NamedTuple):
    path: str
    relative: str  # where it belongs inside an output folder


def has_suffix(path: str, suffixes: tuple[str, ...]) -> bool:
    return path.lower().endswith(suffixes)


def is_url(path: str) -> bool:
    return "://" in path


def find_inputs(paths: Sequence[str], suffixes: tuple[str, ...]) -> list[Input]:
    """The files named, and those with one of `suffixes` at any depth of the folders named."""
    found: dict[str, Input] = {}
    for path in paths:
        name = os.path.basename(os.path.abspath(path))
        if not os.path.isdir(path):
            found.setdefault(os.path.abspath(path), Input(path, name.partition("?")[0] if is_url(path) else name))
            continue
        for file in _walk(path, suffixes):
            relative = os.path.join(name if len(paths) > 1 else "", os.path.relpath(file, path))
            found.setdefault(os.path.abspath(file), Input(file, relative))
    if not found:
        raise click.ClickException(f"{', '.join(paths)}: no {', '.join(suffixes)} files there")
    return list(found.values())


def split_output(
    paths: Sequence[str], output: str | None, suffixes: tuple[str, ...]
) -> tuple[Sequence[str], str | None]:
    """The inputs, and the output: `output`, or else the last of several paths unless it has an input's suffix."""
    last = paths[-1]
    if output or len(paths) == 1:
        return paths, output
    if names_folder(last) or not has_suffix(last, suffixes):
        return paths[:-1], last
    if len(paths) == 2 and not os.path.exists(last) and not is_url(last):
        raise click.UsageError(f"{last} is neither an input that exists nor an output that this command writes")
    return paths, None


def names_folder(path: str) -> bool:
    """Whether an output is a folder: one that exists, or a new name that ends in a slash or has no dot."""
    if os.path.exists(path):
        return os.path.isdir(path)
    return path.endswith(("/", os.sep)) or "." not in os.path.basename(path)


def pair_outputs(inputs: list[Input], folder: str | None, suffix_for: Callable[[str], str]) -> list[tuple[str, str]]:
    """Each input with its output, which lies in `folder` or else beside it.

    Inputs that differ only in their suffixes keep them: a.ply and a.las become a.ply.pcac and a.las.pcac.
    """
    places = [
        os.path.join(folder or "", each.relative) if folder or is_url(each.path) else each.path for each in inputs
    ]
    stems = Counter(map(_stem, places))
    pairs = []
    for each, place in zip(inputs, places, strict=True):
        stem, suffix = _stem(place), suffix_for(each.path)
        if suffix not in PCAC:
            stem = stem.removesuffix(suffix).removesuffix(".copc")  # what comes back from COPC is plain LAZ
        elif stems[stem] > 1:
            stem = place
        pairs.append((each.path, stem + suffix))
    return pairs


def _stem(path: str) -> str:
    return path[: -len(".pcd.bin")] if has_suffix(path, (".pcd.bin",)) else path.removesuffix(PurePath(path).suffix)


def _walk(folder: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    """In order of name, without what is hidden. A folder that cannot be listed is an error, not an empty one."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            yield from [entry.path] if has_suffix(entry.name, suffixes) else []
        elif not PurePath(os.path.realpath(folder)).is_relative_to(os.path.realpath(entry)):  # a link that loops
            yield from _walk(entry.path, suffixes)
