"""`pcac curve`."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pcac_plugin.cli import common, console, flags, pictures, pipes, sources
from pcac_plugin.cli.comparing import plain_psnr
from pcac_plugin.model.efforts import EFFORTS
from pcac_plugin.model.errors import naming
from pcac_plugin.model.options import PROFILES

if TYPE_CHECKING:
    from pcac_plugin.analysis.curve import Curve, CurvePoint, Tradeoff

SWEEP = "Sweep (each takes a list, such as 2,4,8)"
_HEADING = "step", "q", "file", "geometry bits", "colour bits", "D1 dB", "D2 dB", "Y dB", "U dB", "V dB"
_SPLAT_HEADING = "splat_q", "file", "bytes a splat", "render dB"
_LEAST_WIDTH = 7


def _list_flag(name: str, keyword: str, metavar: str, parse: Callable[[str], Any], form: str, text: str) -> Any:
    callback = flags.parsed(lambda values: list(dict.fromkeys(map(parse, flags.names(values)))), form)
    return common.option(SWEEP, name, keyword, metavar=metavar, multiple=True, callback=callback, help=text)


@click.command(cls=common.SectionedCommand, short_help="Plot a cloud's size against its quality, with BD-rates.")
@click.argument("source", metavar="FILE")
@click.option("--png", metavar="FILE", help="Where the plot goes. Default: NAME-curve.png in this folder.")
@click.option(
    "--points", metavar="FILE", multiple=True, help="Other codecs' curves: CSV rows of name,bits a point,dB; or JSON."
)
@flags.peak
@common.force_option
@common.json_option
@flags.threads
@_list_flag("-q", "q", "STEPS", float, "numbers", "Steps for the colours. Default, with no other sweep: 4 to 128.")
@_list_flag("--resample", "resample", "STEPS", float, "numbers", "Steps for the geometry.")
@_list_flag("--size", "size_bytes", "SIZES", flags.byte_count, "sizes such as 20k,50k", "Sizes of the file.")
@_list_flag(
    "--splat-q", "splat_q", "QS", float, "numbers", "For Gaussian splats. Default, with no other sweep: 1 to 16."
)
@_list_flag("--effort", "effort", "NAMES", str, "names", f"A curve for each: {', '.join(EFFORTS)}.")
@_list_flag("--profile", "profile", "NAMES", str, "names", f"A curve for each: {', '.join(PROFILES)}.")
@flags.positions
@flags.paper
@flags.reading
def curve(
    source: str, png: str | None, points: list[str], peak: float | None, force: bool, as_json: bool, **settings: Any
) -> None:
    """Encode and decode FILE with several settings, list the size and PSNR of each, and plot them.

    Bits are for each point of FILE. With several curves, it also prints the BD-rates between them.
    """
    from pcac_plugin.analysis import bjontegaard, metrics
    from pcac_plugin.analysis.curve import SPLATS, curve_point, plan_sweep
    from pcac_plugin.analysis.pictures import curves, figures
    from pcac_plugin.api.request import Request

    reading = {name: settings.pop(name) for name in ("bounds", "frame", "topic", "format", "columns", "max_bytes")}
    variants = _variants(settings.pop("effort"), settings.pop("profile"))
    lists = {name: sorted(settings.pop(name) or ()) for name in ("q", "resample", "size_bytes", "splat_q")}
    png = png or ("curve.png" if source == pipes.STANDARD else f"{Path(source).stem}-curve.png")
    pictures.check_path(png, force, source)
    given = {name: each for path in points for name, each in bjontegaard.read_curves(path, Path(source).stem).items()}
    with pipes.reading(source) as file:
        cloud = sources.read(file, Request.of(threads=settings["threads"], **reading))
    with naming(source), console.progress_bar(os.path.basename(source), "settings") as progress:
        sweep, tradeoff = plan_sweep(lists, cloud)
        views = metrics.splat_views(cloud, settings["threads"]) if tradeoff is SPLATS else None
        trials = [
            (name, flags.given(settings | variant | each)) for name, variant in variants.items() for each in sweep
        ]
        measured: dict[str, list[CurvePoint]] = {name: [] for name in variants}
        for done, (name, options) in enumerate(trials):
            progress(done, len(trials))
            measured[name].append(point := curve_point(cloud, peak=peak, views=views, **options))
            if as_json:
                facts = {key: value for key, value in point._asdict().items() if key != "image"}
                console.say_json({"curve": name} | facts | {"psnr": plain_psnr(point.psnr)})
            else:
                _print_row(point, name if len(variants) > 1 else "", is_first=len(measured[name]) == 1)
    given = _compare_curves(measured, given, tradeoff, as_json)
    title = f"{os.path.basename(source)}, {console.plural(len(cloud), 'point')}"
    figures.save_figure(curves.curve_figure(measured, given, tradeoff, title, views.image if views else None), png)
    console.say(f"The plot is in {png}.", err=as_json)


def _variants(efforts: list[str] | None, profiles: list[str] | None) -> dict[str, dict[str, str]]:
    """The options of each curve, by its name."""
    lists = {name: values for name, values in (("effort", efforts), ("profile", profiles)) if values}
    choices = itertools.product(*lists.values())
    return {" ".join(("pcac", *choice)): dict(zip(lists, choice, strict=True)) for choice in choices}


def _print_row(point: CurvePoint, curve_name: str, is_first: bool) -> None:
    """As soon as it is known, so the columns have fixed widths."""
    headings: tuple[str, ...] = _HEADING
    cells = _cells(point)
    if point.render_psnr is not None:
        headings = _SPLAT_HEADING
        cells = (
            _setting(point.splat_q),
            console.size(point.size_bytes),
            f"{point.bpp / 8:.2f}",
            f"{point.render_psnr:.2f}",
        )
    if is_first and curve_name:
        console.say(curve_name)
    for row in (headings[: len(cells)], cells) if is_first else (cells,):
        widths = (max(len(heading), _LEAST_WIDTH) for heading in headings)
        console.say(" ".join(map(str.rjust, row, widths)))


def _cells(point: CurvePoint) -> tuple[str, ...]:
    decibels = [f"{value:.2f}" for value in (point.d1_psnr, point.d2_psnr, *(point.psnr or ()))]
    rates = console.size(point.size_bytes), f"{point.geometry_bpp:.4f}", f"{point.color_bpp:.4f}"
    return _setting(point.resample), _setting(point.q), *rates, *decibels


def _setting(value: float | None) -> str:
    return "-" if value is None else f"{value:g}"


def _compare_curves(
    measured: Mapping[str, Sequence[CurvePoint]], given: Mapping[str, Curve], tradeoff: Tradeoff, as_json: bool
) -> dict[str, Curve]:
    """Print the BD-rate of each of our curves against the first and the given ones. Returns the given that overlap."""
    from pcac_plugin.analysis.bjontegaard import bd_rate, shared_range

    ours = {name: tradeoff.curve(points) for name, points in measured.items()}
    apart = [name for name, other in given.items() if not any(shared_range(other, each) for each in ours.values())]
    if apart:
        console.say(f"No range of {tradeoff.quality_label} is shared with: {'; '.join(apart)}", err=True)
    anchors = next(iter(ours.items())), *given.items()
    for (anchor, anchor_curve), (name, tested) in itertools.product(anchors, ours.items()):
        if tested is not anchor_curve and (shared := shared_range(anchor_curve, tested)):
            change = bd_rate(anchor_curve, tested)
            if as_json:
                console.say_json({"curve": name, "anchor": anchor, "bd_rate": change, "psnr_range": shared})
            else:
                console.say(
                    f"BD-rate of {name} against {anchor}: {change:+.1f}% ({shared[0]:.1f} to {shared[1]:.1f} dB)"
                )
    return {name: other for name, other in given.items() if name not in apart}
