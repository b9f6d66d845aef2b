"""`pcac curve` and `demo`."""

from __future__ import annotations

import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, pictures, pipes, sources
from pcac_plugin.cli.comparing import plain_psnr, verdict
from pcac_plugin.model.errors import naming

if TYPE_CHECKING:
    from pcac_plugin.analysis.curve import CurvePoint

_CURVE_ROW = "{:>5}  {:>7}  {:>17}  {:>6}  {:>6}  {:>6}"


@click.command(cls=common.SectionedCommand, short_help="Plot a cloud's size against its quality, to choose q.")
@click.argument("source", metavar="FILE")
@click.option(
    "-q",
    "steps",
    metavar="STEPS",
    multiple=True,
    default=["4,8,16,32,64,128"],
    show_default=True,
    callback=flags.parsed(lambda values: sorted({float(step) for step in flags.names(values)}), "numbers"),
    help="The steps to try.",
)
@click.option("--png", metavar="FILE", help="Where the plot goes. Default: NAME-curve.png in this folder.")
@common.force_option
@common.json_option
@flags.threads
@flags.coding
@flags.reading
def curve(source: str, steps: list[float], png: str | None, force: bool, as_json: bool, **settings: Any) -> None:
    """Encode and decode FILE at several q, list the size and PSNR of each, and plot them."""
    from pcac_plugin.analysis.curve import curve_point
    from pcac_plugin.analysis.pictures import figures
    from pcac_plugin.api.request import Request

    reading = {name: settings.pop(name) for name in ("bounds", "frame", "topic", "format", "columns", "max_bytes")}
    options = flags.given(settings | {"q": min(steps, default=0)})
    png = png or ("curve.png" if source == pipes.STANDARD else f"{Path(source).stem}-curve.png")
    pictures.check_path(png, force, source)
    with pipes.reading(source) as file:
        cloud, points = sources.read(file, Request.of(threads=settings["threads"], **reading)), []
    with naming(source), console.progress_bar(os.path.basename(source), "steps") as progress:
        for done, q in enumerate(steps):
            progress(done, len(steps))
            points.append(curve_point(cloud, **options | {"q": q}))
            _print_curve_point(points[-1], as_json, is_first=done == 0)
    title = f"{os.path.basename(source)}, {console.plural(len(cloud), 'point')}"
    figures.save_figure(figures.curve_figure(points, title), png)
    console.say(f"The plot is in {png}.", err=as_json)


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


def _print_curve_point(point: CurvePoint, as_json: bool, is_first: bool) -> None:
    """One row, as soon as it is known. So the columns have fixed widths."""
    if as_json:
        console.say_json(point._asdict() | {"psnr": plain_psnr(point.psnr)})
        return
    if is_first:
        console.say(_CURVE_ROW.format("q", "file", "colour bits/point", "Y dB", "U dB", "V dB"))
    decibels = (f"{value:.2f}" for value in point.psnr)
    console.say(_CURVE_ROW.format(f"{point.q:g}", console.size(point.size_bytes), f"{point.color_bpp:.3f}", *decibels))
