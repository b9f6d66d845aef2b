"""The group of commands, and the life of the process: start, errors, Ctrl-C and exit."""

from __future__ import annotations

import gc
import importlib
import logging
import os
import sys
from typing import Any, NoReturn

import click

from pcac_plugin.cli import console, interrupts

COMMANDS = {
    "encode": "cli.converting",
    "decode": "cli.converting",
    "convert": "cli.converting",
    "info": "cli.describing",
    "verify": "cli.inspecting",
    "recover": "cli.inspecting",
    "overviews": "cli.inspecting",
    "compare": "cli.comparing",
    "curve": "cli.curves",
    "view": "cli.showing",
    "demo": "cli.demo",
    "warm": "cli.warming",
    "shapes": "cli.shapes",
    "hook": "cli.hook",
}
_SAVES_WHEN_INTERRUPTED = ["shapes", "train"]  # its checkpoint is worth a wait


class Program(click.Group):
    """Loads a command when it is named, and ends every failure with one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"pcac_plugin.{COMMANDS[cmd_name]}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would print an empty line
            raise click.Abort from None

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
        except click.Abort:
            raise KeyboardInterrupt from None
        except Exception as error:
            console.complain(console.describe(error))
            sys.exit(1)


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
    logging.getLogger("pcac_plugin").addHandler(console.LogHandler())
    try:
        with interrupts.ending_promptly(watch=sys.argv[1:3] != _SAVES_WHEN_INTERRUPTED):
            pcac(prog_name="pcac")
    finally:
        gc.freeze()  # spares the interpreter's exit its collections, which take longer than a small job
