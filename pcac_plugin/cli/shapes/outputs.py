"""The files that a shapes command writes: checked before any work, then written as clouds or as pictures."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pcac_plugin as pcac
from pcac_plugin.cli.common import check_output

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from pcac_plugin.shapes.embedding import Embedding
    from pcac_plugin.shapes.pictures import Panel

PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


@dataclass(frozen=True)
class Outputs:
    pictures: Sequence[Path]
    clouds: Sequence[Sequence[Path]]  # for each cloud output, a path for each step
    up: str

    @classmethod
    def checked(cls, targets: Sequence[Path], force: bool, up: str, *inputs: Path, steps: int = 1) -> Outputs:
        """Sort the targets by suffix. Several steps get numbered files."""
        from pcac_plugin.formats import WRITABLE

        pictures = [target for target in targets if target.suffix.lower() in PICTURES]
        clouds = [_numbered(target, steps) for target in targets if target not in pictures]
        for path in (*pictures, *(path for paths in clouds for path in paths)):
            check_target(path, (*PICTURES, ".pcac", *WRITABLE), force, *inputs)
        return cls(pictures, clouds, up)

    @classmethod
    def of_picture(cls, picture: Path | None, force: bool, up: str = "z") -> Outputs:
        if picture is not None:
            check_target(picture, PICTURES, force)
        return cls([picture] if picture else [], [], up)

    def write(self, *steps: np.ndarray) -> None:
        """Write points that a model made. They are approximate, so a format may round them."""
        for paths in self.clouds:
            for path, points in zip(paths, steps, strict=True):
                pcac.write(path, pcac.Cloud(points), drop=["rounding"])

    def write_cloud(self, cloud: pcac.Cloud, drop: Sequence[str]) -> None:
        for [path] in self.clouds:
            pcac.write(path, cloud, drop=drop)

    def draw(self, panels: Sequence[Panel]) -> None:
        if self.pictures:
            from pcac_plugin.shapes.pictures import gallery

            self.save(gallery(panels, up=self.up))

    def draw_completion(self, title: str, given: np.ndarray, new: np.ndarray) -> None:
        if self.pictures:
            from pcac_plugin.shapes.pictures import completion_figure

            self.save(completion_figure(title, given, new, self.up))

    def save(self, figure: Figure) -> None:
        from pcac_plugin.analysis.pictures.figures import save_figure

        for path in self.pictures:
            save_figure(figure, path)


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


def _numbered(path: Path, steps: int) -> list[Path]:
    digits = len(str(steps - 1))
    return [path] if steps == 1 else [path.with_stem(f"{path.stem}-{step:0{digits}}") for step in range(steps)]
