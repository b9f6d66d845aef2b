"""What the commands that draw share: the camera's flags, and the check of a picture's name."""

from __future__ import annotations

import os
from typing import Any

import click

from pcac_plugin.cli import common

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".svg", ".pdf")
CAMERA = "Camera (guessed by default)"

camera_flags = common.stacked(
    common.option(CAMERA, "--up", type=click.Choice(["x", "y", "z", "-x", "-y", "-z"]), help="The upward axis."),
    common.option(CAMERA, "--azimuth", type=click.FloatRange(-360, 360), metavar="DEGREES", help="Turn about it."),
    common.option(CAMERA, "--elevation", type=click.FloatRange(-90, 90), metavar="DEGREES", help="Look from above."),
)


def take_camera(settings: dict[str, Any]) -> tuple[str | None, float | None, float | None]:
    return settings.pop("up"), settings.pop("azimuth"), settings.pop("elevation")


def check_path(path: str, force: bool, *inputs: str, suffixes: tuple[str, ...] = SUFFIXES) -> None:
    if not path.lower().endswith(suffixes):
        raise click.UsageError(f"the picture's name must end in {', '.join(suffixes)}, unlike {path}")
    common.check_output(path, force, *inputs)
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise click.ClickException(f"{path}: its folder does not exist")
