"""`warm`: fill the kernel cache ahead of use (docs/deployment.md)."""

from __future__ import annotations

import functools
import os
import subprocess
import sys

from pcac_plugin.api import exercises
from pcac_plugin.numerics.processors import LEVELS, runnable_levels
from pcac_plugin.runtime import lazy
from pcac_plugin.runtime.tasks import map_in_order


def warm(cpu: str | None = None, *, threads: int | None = None) -> None:
    """Compile every kernel now, so that no later call in any process waits for the compiler.

    cpu: a level such as "x86-64-v3" or "generic", if the cache is to serve other processors than this one.
    Raises ValueError for a level that this processor cannot run, and OSError if the cache cannot be written.
    """
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    if cpu is not None:
        _check_level(cpu)
        variables |= {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": LEVELS[cpu].features}
    map_in_order(functools.partial(_exercise, variables=variables), exercises.EXERCISES, threads)


def _check_level(cpu: str) -> None:
    """Kernels are compiled by running them, so this processor must be of that level."""
    features = lazy.load("numba.core.codegen").get_host_cpu_features()
    if cpu not in (names := [level.name for level in runnable_levels(features)]):
        raise ValueError(f"cpu must be a level that this processor can run ({', '.join(names)}), not {cpu!r}")


def _exercise(name: str, variables: dict[str, str]) -> None:
    """In a process of its own, since numba compiles on one thread, and for the processor that it started with."""
    command = [sys.executable, "-P", "-m", exercises.__name__, name]
    process = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace")
    if process.returncode:
        cause = process.stderr.strip().splitlines()[-1:] or [f"the compiler ended with status {process.returncode}"]
        raise OSError(f"cannot fill the kernel cache: {cause[0]}")
