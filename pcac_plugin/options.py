"""What a user can ask of the encoder."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

EFFORTS = ("fast", "default", "best")
PROFILES = ("multiscale", "paper")


@dataclass(frozen=True)
class Options:
    """The keywords of `encode` and `write`. The defaults lose nothing."""

    q: float | Mapping[str, float] | None = None
    psnr: float | None = None
    bpp: float | None = None
    precision: float | None = None
    keep_order: bool = True
    effort: str = "default"
    profile: str = "multiscale"
    r: float | None = None
    alpha: float = 10.0
    beta: float = 5.0
    color_range: int | None = None
    threads: int | None = None
