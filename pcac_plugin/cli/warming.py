"""`pcac warm`."""

from __future__ import annotations

import time

import click

import pcac_plugin as pcac
from pcac_plugin.cli import console, flags
from pcac_plugin.numerics.processors import LEVELS


@click.command(short_help="Compile every kernel now, so that no later command waits.")
@click.option(
    "--cpu", type=click.Choice(list(LEVELS)), help="Compile for any processor of this level, not only this one."
)
@flags.threads
def warm(cpu: str | None, threads: int | None) -> None:
    """Compile every kernel into the cache, which is NUMBA_CACHE_DIR if that is set. No later job compiles again."""
    console.say(f"Compiling for {cpu or 'this processor'}...")
    started = time.perf_counter()
    pcac.warm(cpu, threads=threads)
    console.say(f"Every kernel is ready, after {time.perf_counter() - started:.0f} s.")
