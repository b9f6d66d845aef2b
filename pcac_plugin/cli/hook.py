"""`pcac hook`: registration without an import, for one environment."""

from __future__ import annotations

import contextlib
import site
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import click

from pcac_plugin.open3d_io import startup

_MODULE = "pcac_open3d_hook"
_SOURCE = Path(startup.__file__)


@click.group()
def hook() -> None:
    """Let Open3D open .pcac files without an import."""


@hook.command()
def install() -> None:
    """Switch the hook on for this Python environment."""
    from pcac_plugin.open3d_io.patching import ENTRY_POINT

    trigger, module = _hook_files()
    with _reporting():
        module.write_bytes(_SOURCE.read_bytes())
        trigger.write_text(f"import {_MODULE}; {_MODULE}.call_after_import({ENTRY_POINT!r})\n")
    click.echo(f"Installed {trigger}: Open3D now reads and writes .pcac in this environment.")


@hook.command()
def remove() -> None:
    """Switch the hook off."""
    trigger, module = _hook_files()
    installed = trigger.exists()
    with _reporting():
        for file in (trigger, module, *module.parent.glob(f"__pycache__/{_MODULE}.*")):
            file.unlink(missing_ok=True)
    click.echo(f"Removed {trigger}." if installed else "The hook is not installed.")


@hook.command()
def status() -> None:
    """Say whether the hook is on."""
    trigger, _ = _hook_files()
    click.echo(f"The hook is installed: {trigger}" if trigger.exists() else "The hook is not installed.")


def _hook_files() -> tuple[Path, Path]:
    """The .pth file that Python runs at start-up, and the module that it imports."""
    user_site = site.getusersitepackages()
    folder = Path(user_site if _SOURCE.is_relative_to(user_site) else sysconfig.get_path("purelib"))
    return folder / f"{_MODULE}.pth", folder / f"{_MODULE}.py"


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"cannot change this environment: {error}") from error
