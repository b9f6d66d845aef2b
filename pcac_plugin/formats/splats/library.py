"""SPZ and SOG files to and from gaussforge, which holds Niantic's own SPZ code."""

from __future__ import annotations

import contextlib
import importlib.util
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcac_plugin.formats.ply import reader as ply
from pcac_plugin.formats.source import SourceFile
from pcac_plugin.formats.splats import library_process
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, PcacError
from pcac_plugin.model.splats import Splats
from pcac_plugin.runtime import lazy


def read(source: SourceFile, count: int, metadata: dict[str, Any]) -> Iterator[Cloud]:
    """The batches of a file whose header states `count` splats."""
    if not count:
        raise CorruptError("it holds no splats")
    source.file.seek(0)
    with _output_of("read", source.suffix, source.file.read(), CorruptError) as file:
        plain = SourceFile(file, ".ply", source.batch_points, None)
        if not plain.remaining_bytes():
            raise CorruptError(f"its {count:,} splats cannot be unpacked: it is damaged or cut short")
        for batch in ply.read(plain):
            del batch.attributes["normals"]
            yield Cloud(batch.positions, batch.attributes, {"splat_scale": "log"} | metadata)


def written(splats: Splats, suffix: str) -> bytes:
    parts = {"positions": splats.positions, "scales": splats.log_scales, "rotations": splats.quaternions}
    parts |= {"alphas": splats.logits, "colors": splats.harmonics[:, 0], "sh": splats.harmonics[:, 1:]}
    cloud: dict[str, Any] = {name: values.astype(np.float32, copy=False).tobytes() for name, values in parts.items()}
    cloud |= {"numPoints": len(splats.positions), "meta": {"shDegree": round(splats.harmonics.shape[1] ** 0.5) - 1}}
    with _output_of("write", suffix, pickle.dumps(cloud), PcacError) as file:
        return file.read()


@contextlib.contextmanager
def _output_of(action: str, suffix: str, given: bytes, error: type[PcacError]) -> Iterator[BinaryIO]:
    if importlib.util.find_spec("gaussforge") is None:
        lazy.load("gaussforge", "splats")  # which tells how to get it
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        command = [sys.executable, "-P", library_process.__file__, action, suffix[1:], str(output)]
        result = subprocess.run(command, input=given, capture_output=True, check=False)
        del given
        if result.returncode:
            *_, cause = (
                f"it stopped with status {result.returncode}",
                *result.stderr.decode(errors="replace").splitlines(),
            )
            raise error(f"gaussforge cannot {action} it: {cause}")
        with output.open("rb") as file:
            yield file
