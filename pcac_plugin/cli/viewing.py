"""`pcac compare`, `curve`, `view` and `demo`."""

from __future__ import annotations

import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, paths, pipes
from pcac_plugin.model.errors import naming

if TYPE_CHECKING:
    from pcac_plugin.analysis.curve import CurvePoint
    from pcac_plugin.analysis.metrics import Psnr

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".svg", ".pdf")
CAMERA = "Camera (guessed by default)"
_CURVE_ROW = "{:>5}  {:>7}  {:>17}  {:>6}  {:>6}  {:>6}"

camera_flags = common.stacked(
    common.option(CAMERA, "--up", type=click.Choice(["x", "y", "z", "-x", "-y", "-z"]), help="The upward axis."),
    common.option(CAMERA, "--azimuth", type=click.FloatRange(-360, 360), metavar="DEGREES", help="Turn about it."),
    common.option(CAMERA, "--elevation", type=click.FloatRange(-90, 90), metavar="DEGREES", help="Look from above."),
)


@click.command(cls=common.SectionedCommand, short_help="Measure position error and colour PSNR between two clouds.")
@click.argument("reference")
@click.argument("other")
@click.option("--png", metavar="FILE", help="Also draw both clouds side by side, with an error map.")
@common.force_option
@common.json_option
@flags.threads
@camera_flags
@flags.reading
def compare(
    reference: str, other: str, png: str | None, force: bool, as_json: bool, color_range: int | None, **settings: Any
) -> None:
    """Measure how far OTHER is from REFERENCE, as MPEG's pc_error does. They may be in any format and order."""
    camera = _take_camera(settings)
    if png:
        _check_picture(png, force, reference, other)
    if reference == other == pipes.STANDARD:
        raise click.UsageError("standard input holds only one of the two clouds")
    clouds = _read(reference, **settings), _read(other, **settings)
    with naming(f"{reference} and {other}"):
        result = pcac.compare(*clouds, color_range=color_range, threads=settings["threads"])
        if as_json:
            facts = vars(result) | {"psnr": _plain(result.psnr), "identical": result.identical}
            console.say_json({"reference": reference, "other": other, **facts})
        else:
            console.say(f"{reference} against {other}: {_verdict(result)}")
        if png:
            from pcac_plugin.analysis.pictures import figures, render

            detail = f"\nY PSNR {result.psnr.y:.2f} dB" if result.psnr and result.psnr.y < float("inf") else ""
            titles = os.path.basename(reference), os.path.basename(other) + detail
            figures.save_figure(figures.comparison_figure(*clouds, titles, render.View(*camera), color_range), png)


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

    reading = {name: settings.pop(name) for name in ("bounds", "format", "columns", "max_bytes")}
    options = flags.given(settings | {"q": min(steps, default=0)})
    png = png or ("curve.png" if source == pipes.STANDARD else f"{Path(source).stem}-curve.png")
    _check_picture(png, force, source)
    cloud, points = _read(source, threads=settings["threads"], **reading), []
    with naming(source), console.progress_bar(os.path.basename(source), "steps") as progress:
        for done, q in enumerate(steps):
            progress(done, len(steps))
            points.append(curve_point(cloud, **options | {"q": q}))
            _print_curve_point(points[-1], as_json, is_first=done == 0)
    title = f"{os.path.basename(source)}, {console.plural(len(cloud), 'point')}"
    figures.save_figure(figures.curve_figure(points, title), png)
    console.say(f"The plot is in {png}.", err=as_json)


@click.command(cls=common.SectionedCommand, short_help="Show a cloud in an Open3D window, or draw it to a file.")
@click.argument("source", metavar="FILE")
@click.option("--png", metavar="FILE", help="Draw to this file, which needs neither a display nor Open3D.")
@click.option("--size", type=click.IntRange(16, 8192), default=1400, metavar="PIXELS", help="Its longer side.")
@common.force_option
@camera_flags
@flags.reading
def view(source: str, png: str | None, size: int, force: bool, color_range: int | None, **settings: Any) -> None:
    """Show FILE, in any format. A cloud without colours is coloured by intensity or by height."""
    from pcac_plugin.analysis.pictures import render
    from pcac_plugin.open3d_io import window

    camera = render.View(*_take_camera(settings))
    if png:
        _check_picture(png, force, source)
    cloud = _read(source, **settings)
    cloud.color_range = color_range or cloud.color_range
    with naming(source):
        if png:
            from pcac_plugin.analysis.pictures.figures import save_image

            save_image(render.render(cloud, size, camera), png)
            console.say(f"{source} -> {png}: {console.plural(len(cloud), 'point')}")
        else:
            window.show(cloud, os.path.basename(source), camera)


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
        console.say(f"{path}: {f'q = {q}' if q else 'no options'}, {_size_of(path)}; {_verdict(result)}")
    titles = f"exact: {_size_of(exact)}, from {_size_of(original)} of PLY", f"q = {steps.SHOWN_Q}: {_size_of(lossy)}"
    steps.save_picture(cloud, pcac.read(lossy), titles, picture)
    console.say(f"{picture}: both clouds, the error map and the rate-distortion curve")


def _read(name: str, format: str | None, **settings: Any) -> pcac.Cloud:
    """--from does not apply to a .pcac file, so that `compare` can take one beside a stream."""
    with pipes.reading(name) as file:
        return pcac.read(file, format=None if paths.has_suffix(name, paths.PCAC) else format, **settings)


def _take_camera(settings: dict[str, Any]) -> tuple[str | None, float | None, float | None]:
    return settings.pop("up"), settings.pop("azimuth"), settings.pop("elevation")


def _check_picture(path: str, force: bool, *inputs: str) -> None:
    if not path.lower().endswith(PICTURE_SUFFIXES):
        raise click.UsageError(f"a picture's name must end in {', '.join(PICTURE_SUFFIXES)}, unlike {path}")
    common.check_output(path, force, *inputs)
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise click.ClickException(f"{path}: its folder does not exist")


def _size_of(path: Path) -> str:
    return console.size(path.stat().st_size)


def _plain(psnr: Psnr | None) -> dict[str, float] | None:
    return None if psnr is None else psnr._asdict() | {"yuv": psnr.yuv}


def _verdict(result: pcac.Comparison) -> str:
    if result.identical:
        return f"{console.plural(result.points[0], 'point')}, identical"
    parts = [" and ".join(f"{count:,}" for count in dict.fromkeys(result.points)) + " points"]
    spread = f" RMS, {result.position_max:.4g} at most" if result.position_max else ""
    parts.append(f"position error {result.position_rms:.4g}{spread}")
    if result.psnr is not None:
        parts.append("PSNR Y {:.2f}, U {:.2f}, V {:.2f} dB".format(*result.psnr))
    others = [name for name in result.differing if name != "colors" or result.psnr is None]
    if others and "positions" not in others:  # only then do the rows correspond
        parts.append(f"differences in {', '.join(others)}")
    return "; ".join(parts)


def _print_curve_point(point: CurvePoint, as_json: bool, is_first: bool) -> None:
    """One row, as soon as it is known. So the columns have fixed widths."""
    if as_json:
        console.say_json(point._asdict() | {"psnr": _plain(point.psnr)})
        return
    if is_first:
        console.say(_CURVE_ROW.format("q", "file", "colour bits/point", "Y dB", "U dB", "V dB"))
    decibels = (f"{value:.2f}" for value in point.psnr)
    console.say(_CURVE_ROW.format(f"{point.q:g}", console.size(point.size_bytes), f"{point.color_bpp:.3f}", *decibels))
