"""What the commands print: lines, errors, figures and progress bars."""

from __future__ import annotations

import contextlib
import json
import logging
import math
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from pcac_plugin.model.errors import PcacError

Progress = Callable[[int, int | None], None]  # how much is done, and how much there is in all if known

_FLAGS = {
    "attributes": "--attributes",
    "color_range": "--color-range",
    "columns": "--columns",
    "drop": "--drop",
    "format": "--from",
    "frame": "--frame",
    "max_bytes": "--max-bytes",
    "topic": "--topic",
}
_QUOTED = "'[^']*'|\"[^\"]*\""


def say(line: str = "", *, err: bool = False) -> None:
    """Print one line above any progress bar."""
    with _above_bars():
        click.echo(_printable(line), err=err)


def complain(message: str) -> None:
    say("pcac: " + " ".join(message.splitlines()), err=True)


def describe(error: BaseException, *files: str) -> str:
    """An error as a sentence. It starts with the first of `files` unless it starts with one of them already."""
    if isinstance(error, FileExistsError) and error.filename:
        message = f"{error.filename}: {str(error.strerror).lower()}; --force replaces it"
    elif isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    elif isinstance(error, MemoryError):
        message = "there is not enough memory"
    elif isinstance(error, PcacError | OSError | ValueError | ImportError | click.ClickException):
        message = _with_flags(str(error))
    else:
        message = repr(error)
    for file in files[:2]:  # as typed, though a worker was given the absolute path
        message = message.replace(f"{os.path.abspath(file)}: ", f"{file}: ")
    named = any(message.startswith((f"{file}: ", f"{file} ")) for file in files)
    return message if named or not files else f"{files[0]}: {message}"


@contextlib.contextmanager
def naming(*files: str) -> Iterator[None]:
    """Make any failure in the block an error that starts with one of these names, as `describe` does."""
    try:
        yield
    except (click.ClickException, BrokenPipeError):
        raise
    except Exception as error:
        raise click.ClickException(describe(error, *files)) from error


class LogHandler(logging.Handler):
    """Shows the library's notices, such as that kernels are being compiled."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), err=True)


def say_table(rows: Sequence[Sequence[str]], text_columns: int = 0, indent: str = "") -> None:
    """Aligned columns: the first `text_columns` flush left and the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{'<' if at < text_columns else '>'}{widths[at]}}" for at, cell in enumerate(row))
        say(indent + "  ".join(cells).rstrip())


def say_json(value: Any) -> None:
    """One line of strict JSON, in which a number that is not finite becomes text, such as "Infinity"."""
    with _above_bars():
        click.echo(json.dumps(json.loads(json.dumps(value), parse_constant=str)))


def size(size_bytes: float) -> str:
    """Three digits and a decimal unit."""
    power = min(int(math.log10(max(size_bytes, 1) * 1.0005) // 3), 5)
    return f"{size_bytes / 1000**power:#.3g}".rstrip(".") + f" {' kMGTP'[power]}B" if power else f"{size_bytes:.0f} B"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def contents(points: int, frames: int | None) -> str:
    return plural(points, "point") if frames is None else f"{plural(frames, 'frame')}, {plural(points, 'point')}"


@contextlib.contextmanager
def progress_bar(label: str, unit: str = "points", *, quiet: bool = False) -> Iterator[Progress]:
    """A function that moves a bar. The bar is drawn only on a terminal, from the first call until the block ends.

    The unit is "" for a job that counts points or frames, as its input has it.
    """
    bar = None

    def move(done: int, total: int | None) -> None:
        nonlocal bar
        if quiet or not sys.stderr.isatty():
            return
        if bar is None:
            from tqdm import tqdm

            width = min(shutil.get_terminal_size().columns - 3, 100)  # with room for the terminal's own "^C"
            style = {
                "unit": f" {unit}",
                "unit_scale": unit == "points" or (not unit and (total is None or total >= 1000)),
                "ncols": width,
                "leave": False,
            }
            bar = tqdm(desc=_printable(label[-30:]), total=total, initial=done, **style)
        elif done < bar.n:  # the next file
            bar.reset()
        bar.total = total
        bar.update(done - bar.n)

    try:
        yield move
    finally:
        if bar is not None:
            bar.close()


def _above_bars() -> contextlib.AbstractContextManager[Any]:
    bars = sys.modules.get("tqdm")
    return bars.tqdm.external_write_mode() if bars else contextlib.nullcontext()


def _with_flags(message: str) -> str:
    """The library's advice names keywords, as in "pass columns='x,y,z'". A command's user needs the flags."""
    for keyword, flag in _FLAGS.items():
        for listed in re.findall(rf" {keyword}=\[.*?['\"]\]", message):
            items = re.findall(_QUOTED, listed)
            if keyword == "attributes":  # there may be a dozen
                items = [repr(",".join(item[1:-1] for item in items))]
            message = message.replace(listed, "".join(f" {flag} {item}" for item in items))
        message = re.sub(rf" {keyword}=(?=['\"\w])", f" {flag} ", message).replace(f" {keyword}=", f" {flag}")
    return message


def _printable(text: str) -> str:
    """Control characters in a name are shown, not obeyed."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
