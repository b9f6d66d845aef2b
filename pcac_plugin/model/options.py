"""What a user can ask of the encoder."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real

from pcac_plugin.model.efforts import EFFORTS, Effort

# 1, and 8 to 16 bits. Nothing records 15, and 16-bit colours often stay under half.
COLOR_RANGES = (1, *(2**bits - 1 for bits in (8, 9, 10, 11, 12, 13, 14, 16)))
PROFILES = ("multiscale", "paper")
SPLAT_Q_RANGE = 0.01, 1000.0
TARGETS = ("psnr", "bpp")


@dataclass(frozen=True)
class Options:
    """The keywords of `encode` and `write` (docs/api.md). The defaults lose nothing; a bad value raises ValueError."""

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
    resample: float | None = None
    upsample: bool = True
    size_bytes: int | None = None
    splat_q: float | None = None

    def __post_init__(self) -> None:
        self._check_numbers()
        self._check_choices()
        self._check_geometry()
        self._check_splats()
        if sum(goal is not None for goal in (self.color_step, self.psnr, self.bpp)) > 1:
            raise ValueError("q, psnr and bpp each set the colours' quality: give only one")
        may_lose_color = self.lossy_color or self.size_bytes is not None
        if not may_lose_color and self.profile == "paper":
            raise ValueError("the paper profile is lossy only: give q, psnr or bpp")
        if not may_lose_color and self.r is not None:
            raise ValueError("r applies to lossy colour only: give q, psnr or bpp")
        if self.r is not None and self.color_profile == "rounded":
            raise ValueError(f"effort {self.effort!r} only rounds colours, so it has no use for r")

    @property
    def effort_settings(self) -> Effort:
        return EFFORTS[self.effort]

    @property
    def color_profile(self) -> str:
        """The profile that the file gets: the paper's if that was asked for, and otherwise the effort's."""
        return self.profile if self.profile == "paper" else self.effort_settings.color_profile

    @property
    def color_step(self) -> float | None:
        """The q of the colours, whether given alone or by name."""
        return self.q.get("colors") if isinstance(self.q, Mapping) else self.q

    @property
    def steps(self) -> dict[str, float]:
        """The steps of the attributes other than colours."""
        return {name: step for name, step in self.q.items() if name != "colors"} if isinstance(self.q, Mapping) else {}

    @property
    def target(self) -> tuple[str, float] | None:
        """The name and value of the option that q is to be found from."""
        return next(((name, value) for name in TARGETS if (value := getattr(self, name))), None)

    @property
    def needs_whole_cloud(self) -> bool:
        return any(goal is not None for goal in (self.target, self.resample, self.size_bytes))

    @property
    def keeps_positions(self) -> bool:
        return all(loss is None for loss in (self.precision, self.resample, self.size_bytes, self.splat_q))

    @property
    def lossy_color(self) -> bool:
        return self.color_step is not None or self.target is not None

    def _check_numbers(self) -> None:
        """Also makes each a Python float, so that a NumPy scalar gives the same file."""
        for name in ("q", "psnr", "bpp", "precision", "resample", "size_bytes", "splat_q", "r", "alpha", "beta"):
            value = getattr(self, name)
            if name == "q" and isinstance(value, Mapping):
                value = {key: _positive(f"q[{key!r}]", step) for key, step in value.items()}
            elif value is not None or name in ("alpha", "beta"):
                value = _positive(name, value)
            object.__setattr__(self, name, value)
        if self.size_bytes is not None:
            object.__setattr__(self, "size_bytes", math.floor(self.size_bytes))

    def _check_geometry(self) -> None:
        """Also lets the order go where the points are resampled, since they then have none to keep."""
        if self.resample is not None:
            if self.precision is not None:
                raise ValueError("precision keeps every point, and resample does not: give only one")
            object.__setattr__(self, "keep_order", False)
        if self.size_bytes is None:
            return
        if self.target is not None:
            raise ValueError(f"size_bytes and {self.target[0]} each set the colours' quality: give only one")
        if self.color_step is not None and (self.resample or self.precision):
            raise ValueError("size_bytes finds resample, q or both, so it needs one of them left open")

    def _check_splats(self) -> None:
        """Also lets the order go, since splats are drawn in order of depth whatever order they are in."""
        if self.splat_q is None:
            return
        if not SPLAT_Q_RANGE[0] <= self.splat_q <= SPLAT_Q_RANGE[1]:
            raise ValueError(f"splat_q must be from {SPLAT_Q_RANGE[0]:g} to {SPLAT_Q_RANGE[1]:g}, not {self.splat_q:g}")
        if rivals := [name for name in ("precision", "resample", "size_bytes") if getattr(self, name) is not None]:
            raise ValueError(f"splat_q and {rivals[0]} each set how the splats' positions are kept: give only one")
        if not self.effort_settings.learned:
            raise ValueError(f"effort {self.effort!r} has no coder for splat_q; every other effort has")
        object.__setattr__(self, "keep_order", False)

    def _check_choices(self) -> None:
        for name, choices in (("effort", tuple(EFFORTS)), ("profile", PROFILES)):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name in ("keep_order", "upsample"):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")
        check_color_range(self.color_range)
        check_threads(self.threads)


def check_color_range(color_range: object) -> None:
    if color_range not in (None, *COLOR_RANGES):
        raise ValueError(f"color_range must be one of {COLOR_RANGES}, not {color_range!r}")


def check_threads(threads: object) -> None:
    if threads is not None and (isinstance(threads, bool) or not isinstance(threads, Integral) or int(threads) < 1):
        raise ValueError(f"threads must be a whole number from 1, or None for every core, not {threads!r}")


def check_key_interval(key_interval: object) -> int:
    if isinstance(key_interval, bool) or not isinstance(key_interval, Integral) or int(key_interval) < 1:
        raise ValueError(f"key_interval must be a whole number from 1, not {key_interval!r}")
    return int(key_interval)


def _positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)
