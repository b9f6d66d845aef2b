"""PlayCanvas's SOG, as input: a ZIP archive of WebP images, with a pixel for each splat."""

from __future__ import annotations

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from PIL import Image

from pcac_plugin.formats.source import MAX_HEADER_BYTES, SourceFile
from pcac_plugin.formats.splats import library
from pcac_plugin.formats.splats.spz import ANTIALIASED
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, PcacError, UnsupportedError
from pcac_plugin.model.splats import SOURCE_FACTS

_VERSION = 2
_IMAGES = {"means": 2, "scales": 1, "quats": 1, "sh0": 1, "shN": 2}
_CODEBOOK_VALUES, _ENTRIES_A_ROW = 256, 64


def count_points(source: SourceFile) -> int:
    with _opened(source) as (_, meta):
        return int(meta["count"])


def read(source: SourceFile) -> Iterator[Cloud]:
    with _opened(source) as (archive, meta):
        _check(archive, meta)
        low, high = ([float(meta["means"][end][axis]) for axis in range(3)] for end in ("mins", "maxs"))
    metadata: dict[str, Any] = {SOURCE_FACTS: {"log_ends": [low, high]}}
    return library.read(source, meta["count"], metadata | ({ANTIALIASED: True} if meta.get("antialias") else {}))


@contextlib.contextmanager
def _opened(source: SourceFile) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    try:
        with zipfile.ZipFile(source.file) as archive, archive.open("meta.json") as text:
            meta = json.loads(text.read(MAX_HEADER_BYTES))
            if meta.get("version") != _VERSION:
                raise UnsupportedError(f"this is SOG version {meta.get('version', 1)}, and only {_VERSION} is known")
            yield archive, meta
    except PcacError:
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        raise CorruptError(f"this is not a sound SOG archive: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise CorruptError(f"the SOG archive lacks something that it needs: {error}") from None


def _check(archive: zipfile.ZipFile, meta: dict[str, Any]) -> None:
    """The library trusts the sizes and ignores the checksums, and would make up what is missing."""
    if damaged := archive.testzip():
        raise CorruptError(f"{damaged} in the SOG archive fails its checksum")
    for name, images in _IMAGES.items():
        if name == "shN" and name not in meta:
            continue
        part = meta[name]
        if name not in ("means", "quats") and len(part["codebook"]) != _CODEBOOK_VALUES:
            raise CorruptError(f"the codebook of {name} has {len(part['codebook'])} values, not {_CODEBOOK_VALUES}")
        for at in range(images):
            with archive.open(part["files"][at]) as file, Image.open(file, formats=["WEBP"]) as image:
                if (name, at) == ("shN", 0):  # the palette
                    fits = image.width == _ENTRIES_A_ROW * ((part["bands"] + 1) ** 2 - 1)
                    fits &= 0 < part["count"] <= _ENTRIES_A_ROW * image.height
                else:
                    fits = 0 <= meta["count"] <= image.width * image.height
            if not fits:
                raise CorruptError(f"{part['files'][at]} in the SOG archive is not of the size that meta.json implies")
