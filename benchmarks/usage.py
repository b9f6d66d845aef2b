"""The time and peak memory of a call or of a process. The memory figures need Linux and glibc."""

from __future__ import annotations

import ctypes
import gc
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# A process inherits its parent's peak memory, so a small parent starts the one that is measured.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, 1024 * used.ru_maxrss)
sys.exit(status != 0)
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float  # over all threads
    peak_bytes: float


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def release_memory() -> None:
    """Hand free memory back to the system, so that the next call's peak counts all that it uses."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def of_call(call: Callable[[], object]) -> Usage:
    """The peak is what the call adds to the memory that this process had."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, cpu_started = _memory("VmRSS"), time.process_time()
    seconds = seconds_of(call)
    return Usage(seconds, time.process_time() - cpu_started, _memory("VmHWM") - before)


def of_python(*arguments: object) -> Usage:
    """A new Python process, from its start to its exit."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    return Usage(*map(float, subprocess.check_output(command, text=True).split()))


def of_pcac(*arguments: object) -> Usage:
    """One run of the command line."""
    return of_python("-m", "pcac_plugin", *arguments)


def _memory(name: str) -> int:
    [kibibytes] = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)
