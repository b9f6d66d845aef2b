"""The files that a shapes command writes: checked before any work, then written as clouds or as pictures."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pcac_plugin as pcac
from pcac_plugin.cli import console
from pcac_plugin.cli.common import check_output

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from pcac_plugin.shapes.embedding import Embedding
    from pcac_plugin.shapes.pictures import ShapePanel

PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


@dataclass(frozen=True)
class ShapeOutputs:
    """Each file gets a line once it is written: on standard error if standard output carries results."""

    pictures: Sequence[Path]
    clouds: Sequence[Sequence[Path]]  # for each cloud output, a path for each step
    beside_results: bool = False

    @classmethod
    def checked(cls, targets: Sequence[Path], force: bool, *inputs: Path, steps: int = 1) -> ShapeOutputs:
        """Sort the targets by suffix. Several steps get numbered files."""
        from pcac_plugin.formats import WRITABLE

        pictures = [target for target in targets if target.suffix.lower() in PICTURES]
        clouds = [_numbered(target, steps) for target in targets if target not in pictures]
        for path in (*pictures, *(path for paths in clouds for path in paths)):
            check_target(path, (*PICTURES, ".pcac", *WRITABLE), force, *inputs)
        return cls(pictures, clouds)

    @classmethod
    def of_picture(cls, picture: Path | None, force: bool, *, beside_results: bool = False) -> ShapeOutputs:
        if picture is not None:
            check_target(picture, PICTURES, force)
        return cls([picture] if picture else [], [], beside_results)

    def write(self, *steps: np.ndarray) -> None:
        """Write points that a model made. They are approximate, so a format may round them."""
        for paths in self.clouds:
            for path, points in zip(paths, steps, strict=True):
                self._write(path, pcac.Cloud(points), ["rounding"])

    def write_cloud(self, cloud: pcac.Cloud, drop: Sequence[str]) -> None:
        for [path] in self.clouds:
            self._write(path, cloud, drop)

    def draw(self, panels: Sequence[ShapePanel]) -> None:
        if self.pictures:
            from pcac_plugin.shapes.pictures import gallery

            self.save(gallery(panels))

    def save(self, figure: Figure) -> None:
        from pcac_plugin.analysis.pictures.figures import save_figure

        for path in self.pictures:
            save_figure(figure, path)
            report_written(path, "a picture", err=self.beside_results)

    def _write(self, path: Path, cloud: pcac.Cloud, drop: Sequence[str]) -> None:
        pcac.write(path, cloud, drop=drop)
        report_written(path, console.plural(len(cloud), "point"), err=self.beside_results)


def report_written(path: Path, content: str, *, err: bool = False) -> None:
    console.say(f"wrote {path}: {content}, {console.size(path.stat().st_size)}", err=err)


def check_target(path: Path, suffixes: tuple[str, ...], force: bool, *inputs: Path) -> None:
    """Raise unless `path` has one of these suffixes and can be written, so that no long job fails at its end."""
    if not path.name.lower().endswith(suffixes):
        raise ValueError(f"{path}: the name must end with {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", os.fspath(path.parent))
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    check_output(path, force, *inputs)


def save_vectors(path: Path, embeddings: Mapping[str, Embedding]) -> None:
    """An .npy file of a row for each embedding, or an .npz file of these `vectors`, their `names` and the `model`."""
    import numpy as np

    from pcac_plugin.runtime.atomic import replacing

    vectors = np.stack([embedding.vector for embedding in embeddings.values()])
    with replacing(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, vectors)
        else:
            np.savez(file, vectors=vectors, names=list(embeddings), model=next(iter(embeddings.values())).model.hex())
    report_written(path, console.plural(len(vectors), "vector"))


def _numbered(path: Path, steps: int) -> list[Path]:
    digits = len(str(steps - 1))
    return [path] if steps == 1 else [path.with_stem(f"{path.stem}-{step:0{digits}}") for step in range(steps)]
