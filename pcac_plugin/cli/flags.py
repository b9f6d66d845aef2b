"""The options of the codec and of reading, as flags. Each arrives under the keyword that the API gives it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import click

from pcac_plugin.cli.common import option, stacked
from pcac_plugin.model.efforts import EFFORTS
from pcac_plugin.model.options import COLOR_RANGES, PROFILES, Options

LOSS, CODING, READING, FOLDERS, PAPER = "Loss (none by default)", "Coding", "Reading", "Folders", "Paper profile"


def parsed(parse: Callable[[Any], Any], form: str) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """A callback that applies `parse` to a flag that was given, and says which `form` was expected if that fails."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value in (None, ()) else parse(value)
        except ValueError:
            typed = " ".join(value) if isinstance(value, tuple) else value
            raise click.BadParameter(f"expected {form}, not {typed!r}") from None

    return callback


def names(values: tuple[str, ...]) -> list[str]:
    """The items of a flag that may be repeated, or list several with commas."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def steps(values: tuple[str, ...]) -> float | dict[str, float]:
    """ "16" is the colours' step, and "intensity=4" another attribute's."""
    pairs = [item.rpartition("=") for item in names(values)]
    found = {name.strip() or "colors": float(step) for name, _, step in pairs}
    if not found or len(found) < len(pairs):
        raise ValueError("each attribute takes one step")
    return found if any(name for name, _, _ in pairs) else found["colors"]


def box(text: str) -> tuple[list[float], list[float]]:
    numbers = [float(number) for number in text.replace(",", " ").split()]
    if len(numbers) == 4:  # a rectangle on the map, at any height
        numbers = [*numbers[:2], -math.inf, *numbers[2:], math.inf]
    low, high = numbers[:3], numbers[3:]
    if len(numbers) != 6 or not all(a <= b for a, b in zip(low, high, strict=True)):
        raise ValueError("not a box")
    return low, high


def byte_count(text: str) -> float:
    if not (found := re.fullmatch(r"([\d.e+]+|inf) ?([kmgt]?)b?", text.lower())):
        raise ValueError("not a size")
    return float(found[1]) * 1000 ** " kmgt".index(found[2] or " ")


def frame_choice(text: str) -> str | slice:
    """A range such as "10:20" or "::5". Any other text is a frame's name or its number."""
    if not re.fullmatch(r"(-?[0-9]+)?:(-?[0-9]+)?(:[1-9][0-9]*)?", text):
        return text
    return slice(*(int(part) if part else None for part in text.split(":")))


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set, with the codec's among them checked. The API's defaults stand for the rest."""
    keywords = {name: value for name, value in flags.items() if value is not None}
    if keywords.pop("any_order", False):
        keywords["keep_order"] = False
    if keywords.pop("no_upsample", False):
        keywords["upsample"] = False
    try:
        Options(**{name: value for name, value in keywords.items() if hasattr(Options, name)})
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return keywords


folders = stacked(
    option(
        FOLDERS,
        "--exclude",
        metavar="PATTERN",
        multiple=True,
        help="Pass over the files and folders with such a name or path, as in 'calib*' or 'labels/*.txt'.",
    ),
    option(
        FOLDERS,
        "--include",
        metavar="PATTERN",
        multiple=True,
        help="Take only such files from a folder. This is also how to ask for '*.npy' and '*.npz'.",
    ),
)
threads = click.option("--threads", type=click.IntRange(1), metavar="N", help="Default: one for each core.")
color_range = option(
    READING,
    "--color-range",
    type=click.Choice([str(value) for value in COLOR_RANGES]),
    callback=parsed(int, "a number"),
    help="The value of full brightness, where the colours do not show it.",
)
max_bytes = option(
    READING,
    "--max-bytes",
    metavar="SIZE",
    callback=parsed(byte_count, "a size such as 500M or 64G"),
    help="How much a .pcac file may decode to. Default: 1 GiB plus 1,000 times its size.",
)
max_points = option(
    READING, "--max-points", type=click.IntRange(1), metavar="N", help="Take no more points than this, evenly spread."
)
columns = option(
    READING, "--columns", metavar="N|NAMES", help="The columns of a raw sweep or of text: 5, or x,y,z,intensity."
)
source_format = option(
    READING,
    "--from",
    "format",
    metavar="FORMAT",
    help="The input's format, such as xyz, where neither its suffix nor its first bytes tell.",
)
bounds = option(
    READING,
    "--bounds",
    metavar="X0,Y0[,Z0],X1,Y1[,Z1]",
    callback=parsed(box, "four or six numbers, the low corner and then the high"),
    help="Take only the points in this box.",
)
frames = stacked(
    option(
        READING,
        "--frame",
        metavar="NAME|N|FROM:TO",
        callback=parsed(frame_choice, "a frame"),
        help="Take only this frame, or those from FROM up to but not TO. Numbers start at 0.",
    ),
    option(READING, "--topic", metavar="NAME", help="The PointCloud2 topic of a ROS recording, if it has several."),
)
reading = stacked(bounds, frames, source_format, columns, color_range, max_bytes)
selection = stacked(
    bounds,
    max_points,
    frames,
    option(
        READING,
        "--attributes",
        metavar="NAMES",
        multiple=True,
        callback=parsed(names, "names"),
        help="Take only these attributes.",
    ),
    option(
        READING,
        "--drop",
        metavar="NAMES",
        multiple=True,
        callback=parsed(names, "names"),
        help="Leave these out, where the output's format would refuse to lose them.",
    ),
)
quality = stacked(
    option(
        LOSS,
        "-q",
        metavar="[NAME=]STEP",
        multiple=True,
        callback=parsed(steps, "one STEP for the colours and one NAME=STEP for any other attribute"),
        help="The colours' step in 255ths of their range: 8 is fine, 128 coarse. Repeat with NAME= to round another "
        "attribute in its own units.",
    ),
    option(LOSS, "--psnr", type=float, metavar="DB", help="Find the q that gives this luma PSNR."),
    option(LOSS, "--bpp", type=float, metavar="BITS", help="Find the q that spends this many colour bits a point."),
    option(
        LOSS,
        "--splat-q",
        type=float,
        metavar="Q",
        help="The quality of Gaussian splats: 1 is indistinguishable, 4 is like SPZ and 16 is small.",
    ),
)
sizing = stacked(
    option(
        LOSS,
        "--resample",
        type=float,
        metavar="STEP",
        help="Code the cloud on a grid with this step. Points may merge and appear, in any order.",
    ),
    option(
        LOSS,
        "--size",
        "size_bytes",
        metavar="SIZE",
        callback=parsed(byte_count, "a size such as 200k or 1.5M"),
        help="Find the step and q, or --splat-q, for a file of at most this many bytes, such as 200k.",
    ),
)
positions = stacked(
    option(
        LOSS,
        "--no-upsample",
        is_flag=True,
        help="When resampling, leave even a voxel surface with one point a cell.",
    ),
    option(LOSS, "--precision", type=float, metavar="STEP", help="Round positions to a grid with this step."),
    option(LOSS, "--any-order", is_flag=True, help="Let the points change order, which often saves much."),
)
paper = stacked(
    option(PAPER, "-r", type=float, help="The distance between reference points. Default: search for the best."),
    option(PAPER, "--alpha", type=float, help=f"The weight of smoothness in a Laplacian. Default: {Options.alpha:g}."),
    option(PAPER, "--beta", type=float, help=f"The weight of the Laplacian's norm. Default: {Options.beta:g}."),
)
coding = stacked(
    sizing,
    positions,
    option(
        CODING, "--effort", type=click.Choice(list(EFFORTS)), help="More time for a smaller file, in both directions."
    ),
    option(
        CODING,
        "--key-interval",
        type=click.IntRange(1),
        metavar="N",
        help="Let only every Nth frame stand alone, and the others use the frame before. Default: 1.",
    ),
    option(CODING, "--profile", type=click.Choice(PROFILES), help="The lossy colour coder. Default: multiscale."),
    paper,
)
peak = click.option(
    "--peak",
    type=click.FloatRange(0, math.inf, min_open=True, max_open=True),
    metavar="LENGTH",
    help="The peak of D1 and D2 PSNR. Default: the last voxel of the grid, such as 1023, or the longest side.",
)
