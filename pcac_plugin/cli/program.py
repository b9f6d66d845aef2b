"""The group of commands, and the life of the process: start, errors, Ctrl-C and exit."""

from __future__ import annotations

import gc
import importlib
import logging
import os
import signal
import sys
import threading
from typing import Any, NoReturn

import click

from pcac_plugin.cli import console
from pcac_plugin.model.errors import PcacError

COMMANDS = {
    "encode": "cli.converting",
    "decode": "cli.converting",
    "convert": "cli.converting",
    "info": "cli.inspecting",
    "verify": "cli.inspecting",
    "recover": "cli.inspecting",
    "compare": "cli.viewing",
    "curve": "cli.viewing",
    "view": "cli.viewing",
    "demo": "cli.viewing",
    "shapes": "cli.shapes",
    "hook": "cli.hook",
}
EXPECTED_ERRORS = (PcacError, OSError, ValueError, ImportError, MemoryError)


class Program(click.Group):
    """Loads a command when it is named, and ends every failure with one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"pcac_plugin.{COMMANDS[cmd_name]}"), cmd_name)

    def main(self, *args: Any, **settings: Any) -> NoReturn:  # type: ignore[override]
        settings["standalone_mode"] = False
        try:
            sys.exit(super().main(*args, **settings))
        except click.UsageError as error:
            if "\n\n" in error.format_message():  # a group without its subcommand answers with its help
                click.echo(error.format_message(), err=True)
            else:
                hint = f" (see '{error.ctx.command_path} --help')" if error.ctx else ""
                console.complain(error.format_message().removesuffix(".") + hint)
            sys.exit(2)
        except (click.ClickException, *EXPECTED_ERRORS) as error:
            console.complain(console.describe(error))
            sys.exit(1)
        except click.Abort:
            console.complain("interrupted")
            sys.exit(128 + signal.SIGINT)


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="pcac-plugin", message="pcac %(version)s")
def pcac() -> None:
    """Compress point clouds to the .pcac format. Nothing is lost unless an option asks for it.

    \b
      pcac encode scan.laz              every bit, in scan.pcac
      pcac encode frames/ out/ -q 16    a folder, with lossy colour
      pcac decode scan.pcac copy.laz
    """


def main() -> None:
    """Run the command line as a process of its own."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the cores that chunks need
    gc.set_threshold(200_000)  # importing numba makes that many objects, and none is garbage
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _interrupt)
    logging.getLogger("pcac_plugin").addHandler(console.LogHandler())
    try:
        pcac(prog_name="pcac")
    finally:
        gc.freeze()  # spares the interpreter's exit its collections, which take longer than a small job


def _interrupt(number: int, frame: object) -> None:
    """Unwind, so that unfinished outputs are discarded. A second signal ends the process at once."""
    signal.signal(number, signal.SIG_DFL)
    hint = threading.Timer(1.5, console.complain, ["waiting for the work in hand; Ctrl-C again stops at once"])
    hint.daemon = True
    hint.start()
    raise KeyboardInterrupt
