"""`pcac demo`."""

from __future__ import annotations

import itertools
import os
from pathlib import Path

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, pipes
from pcac_plugin.cli.comparing import verdict


@click.command(short_help="Encode, decode, compare and plot a built-in cloud.")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@common.force_option
def demo(folder: Path | None, force: bool) -> None:
    """Encode, decode, compare and plot a built-in cloud. The files go to FOLDER, or to a new one named pcac-demo."""
    from pcac_plugin.analysis import demo as steps

    if folder == Path(pipes.STANDARD):
        raise click.UsageError("the demo writes several files, so it needs a folder")
    if folder is None:
        names = itertools.chain(["pcac-demo"], (f"pcac-demo-{number}" for number in itertools.count(2)))
        folder = Path(next(name for name in names if force or not os.path.lexists(name)))
    original, exact, lossy, picture = (folder / name for name in ("flag.ply", "exact.pcac", "lossy.pcac", "demo.png"))
    for path in (original, exact, lossy, picture):
        common.check_output(path, force)
    folder.mkdir(parents=True, exist_ok=True)
    cloud = steps.draped_photograph()
    pcac.write(original, cloud)
    console.say(f"{original}: a photograph on a waving flag, {len(cloud):,} points, {_size_of(original)}")
    for path, q in ((exact, None), (lossy, steps.SHOWN_Q)):
        pcac.convert(original, path, q=q)
        result = pcac.compare(original, path)
        console.say(f"{path}: {f'q = {q}' if q else 'no options'}, {_size_of(path)}; {verdict(result)}")
    titles = f"exact: {_size_of(exact)}, from {_size_of(original)} of PLY", f"q = {steps.SHOWN_Q}: {_size_of(lossy)}"
    steps.save_picture(cloud, pcac.read(lossy), titles, picture)
    console.say(f"{picture}: both clouds, the error map and the rate-distortion curve")


def _size_of(path: Path) -> str:
    return console.size(path.stat().st_size)
