"""NumPy's files, never unpickled: .npy holds one plain or structured array, and .npz a dictionary of arrays."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator
from tokenize import TokenError
from typing import BinaryIO

from pcac_plugin.formats.arrays import npy, npz
from pcac_plugin.formats.job import WriteJob
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError

# What NumPy's header parser and zipfile raise for bad content.
_DAMAGE = (ValueError, TypeError, EOFError, SyntaxError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


def read(source: SourceFile) -> Iterator[Cloud]:
    try:
        yield from npy.read(source) if source.suffix == ".npy" else [npz.read(source)]
    except _DAMAGE as error:
        raise CorruptError(str(error)[:300]) from None


def write(file: BinaryIO, job: WriteJob) -> None:
    (npy if job.suffix == ".npy" else npz).write(file, job)
