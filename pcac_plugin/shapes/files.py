"""Recognising and listing files by suffix."""

from __future__ import annotations

import os
from typing import TypeGuard

FilePath = str | os.PathLike[str]


def is_pcac(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".pcac")


def files_under(folder: FilePath, suffixes: tuple[str, ...]) -> list[str]:
    """The regular files in and below a folder that have one of these suffixes in any case, less hidden ones, sorted."""
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                found += files_under(entry.path, suffixes)
            elif entry.name.lower().endswith(suffixes) and entry.is_file():
                found.append(entry.path)
    return sorted(found)
