"""The processor levels that kernels can be compiled for, so that one cache serves many machines."""

from __future__ import annotations

from typing import NamedTuple

_V1 = ("sse2",)
_V2 = (*_V1, "cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_V4 = (*_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")


class Processor(NamedTuple):
    """What code is compiled for, as NUMBA_CPU_NAME and NUMBA_CPU_FEATURES spell it."""

    name: str
    features: str  # such as "+avx,+avx2,-avx512f"


# Fastest first. Those of x86-64 are defined by its System V ABI; "generic" is the base of any architecture.
LEVELS = {
    name: Processor(name, ",".join(f"+{feature}" for feature in needed))
    for name, needed in (("x86-64-v4", _V4), ("x86-64-v3", _V3), ("x86-64-v2", _V2), ("x86-64", _V1), ("generic", ()))
}


def runnable_levels(features: str) -> list[Processor]:
    """The levels whose code runs on a processor with these features, fastest first."""
    present = {"", *features.split(",")}
    return [level for level in LEVELS.values() if present.issuperset(level.features.split(","))]
