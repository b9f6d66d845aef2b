"""What container.md hands to the pages below it."""

import enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reference_decoder import models


class Coder(enum.IntEnum):
    OCTREE = 1
    LEARNED_COLOR = 2
    MULTISCALE = 3
    PAPER_REFERENCES = 4
    PAPER_COEFFICIENTS = 5
    COLOR_EXCEPTIONS = 6
    COLUMNS = 7
    COLOR_FORM = 8
    EXACT_COLOR = 9
    PLANES = 10
    UPSAMPLING = 13
    PACED_COLUMNS = 16
    CAMERA = 17
    INTENSITY = 18
    SPLATS = 19
    PACKED = 20
    MOTION = 22
    DIFFERENCE = 23


class Settings(NamedTuple):
    """The parts of the Header that a chunk needs."""

    fields: list[tuple[str | None, np.dtype, tuple[int, ...]]]  # name (none for the positions), dtype and shape
    color_range: int
    profile: int
    q: float
    r: float
    alpha: float
    beta: float
    model_name: bytes
    model_folder: Path
    palette: bytes
    motion: Any = None  # that of motion.py, if the chunk has one

    def model(self) -> models.Model:
        return models.load(self.model_name, self.model_folder)
