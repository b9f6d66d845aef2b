"""The processor levels that kernels can be compiled for, so that one cache serves many machines."""

from __future__ import annotations

import functools
from typing import NamedTuple

from llvmlite import binding as llvm

_V2 = ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_V4 = (*_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")
# What each needs beyond its architecture's base, fastest first. Those of x86-64 are defined by its System V ABI.
LEVELS = {"x86-64-v4": _V4, "x86-64-v3": _V3, "x86-64-v2": _V2, "generic": ()}


class Processor(NamedTuple):
    """What code is compiled for, as NUMBA_CPU_NAME and NUMBA_CPU_FEATURES spell it."""

    name: str
    features: str


@functools.cache
def runnable_levels() -> dict[str, Processor]:
    """The levels whose code this machine can run, fastest first."""
    try:
        present = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on some ARM systems
        present = {}
    return {
        name: Processor(name, ",".join(f"+{feature}" for feature in needed))
        for name, needed in LEVELS.items()
        if all(present.get(feature) for feature in needed)
    }
