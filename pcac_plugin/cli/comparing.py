"""`pcac compare`: two clouds, two sequences of frames, or two folders."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import statistics
from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, Any

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, paths, pictures, pipes, sources, summaries
from pcac_plugin.model.errors import naming

if TYPE_CHECKING:
    from pcac_plugin.analysis.checking import Verdict
    from pcac_plugin.analysis.metrics import Psnr
    from pcac_plugin.api.request import Request


@click.command(cls=common.SectionedCommand, short_help="Measure the errors between clouds, or check an archive.")
@click.argument("reference")
@click.argument("other")
@click.option("--check", is_flag=True, help="Only test that OTHER holds REFERENCE exactly, and exit with 1 if not.")
@click.option("--png", metavar="FILE", help="Also draw both clouds side by side, with an error map.")
@flags.peak
@common.force_option
@common.json_option
@flags.threads
@pictures.camera_flags
@flags.reading
@flags.folders
def compare(
    reference: str, other: str, check: bool, png: str | None, force: bool, as_json: bool, **settings: Any
) -> None:
    """Measure how far OTHER is from REFERENCE, as MPEG's pc_error does. They may be in any format and order.

    Gaussian splats also get the PSNR of rendered views.
    Two folders are compared file by file, and frames in their order. A folder beside a file of frames counts as frames.
    """
    from pcac_plugin.api.request import Request

    camera, patterns = pictures.take_camera(settings), paths.Patterns(settings.pop("exclude"), settings.pop("include"))
    if reference == other == pipes.STANDARD:
        raise click.UsageError("standard input holds only one of the two clouds")
    are_folders = paths.is_folder(reference) and paths.is_folder(other)
    if png and (check or are_folders):
        raise click.UsageError("--png draws one pair of clouds, so it goes with neither --check nor two folders")
    if png:
        pictures.check_path(png, force, reference, other)
    peak = settings.pop("peak")
    comparer = _Comparer(Request.of(**flags.given(settings)), patterns, check, as_json, png, camera, peak)
    passed = comparer.folders(reference, other) if are_folders else comparer.pair(reference, other)
    if not passed:
        raise click.exceptions.Exit(1)


@dataclasses.dataclass
class _Comparer:
    """Each method prints its findings, and returns False for an error or for a check that fails."""

    request: Request
    patterns: paths.Patterns
    check: bool
    as_json: bool
    png: str | None
    camera: tuple[Any, ...]
    peak: float | None
    results: list[pcac.Comparison] = dataclasses.field(default_factory=list)

    def folders(self, reference: str, other: str) -> bool:
        left: list[str] = []
        originals = paths.by_stem(sources.cloud_files([reference], self.patterns, left))
        copies = paths.by_stem(sources.cloud_files([other], self.patterns._replace(include=["*"]), prefer_pcac=True))
        failed = 0
        for stem, original in originals.items():
            try:
                if stem not in copies:
                    raise click.ClickException(f"{other} has no copy of it")
                failed += not self.pair(original, copies[stem])
            except BrokenPipeError:
                raise
            except Exception as error:
                console.complain(cause := console.describe(error, original, copies.get(stem, original)))
                if self.check and self.as_json:
                    console.say_json({"reference": original, "other": copies.get(stem), "ok": False, "error": cause})
                failed += 1
        if left and self.check:  # the archive does not stand in for them
            console.say(summaries.of_sidecars(left), err=True)
        if extra := len(copies.keys() - originals.keys()):
            console.say(f"{other}: {console.plural(extra, 'file')} with no original in {reference}", err=True)
        outcome = f"{len(originals) - failed:,} exact" if self.check else _summed_up(self.results)
        line = f"{console.plural(len(originals), 'file')}: {outcome}" + (f", {failed:,} failed" if failed else "")
        console.say(line, err=self.as_json)
        return not failed

    def pair(self, reference: str, other: str) -> bool:
        with pipes.reading(reference) as first, pipes.reading(other) as second:
            files = [self._as_source(name, file) for name, file in ((reference, first), (other, second))]
            has_frames = [sources.has_frames(file, self.request) for file in files]
            if not any(has_frames) and self.request.frame is not None:
                raise click.UsageError(f"--frame needs frames, which neither {reference} nor {other} has")
            if not any(has_frames) or isinstance(self.request.frame, str):
                return self._clouds(reference, other, files)
            if self.png:
                raise click.UsageError("--png draws one pair of clouds; choose a frame with --frame")
            return self._sequences(reference, other, files)

    def _as_source(self, name: str, file: Any) -> Any:
        return paths.frame_names(sources.cloud_files([name], self.patterns)) if paths.is_folder(name) else file

    def _clouds(self, reference: str, other: str, files: list[Any]) -> bool:
        if self.check:
            with sources.batches(files[0], self.request) as original, sources.batches(files[1], self.request) as copy:
                return self._report_check(reference, other, [self._checked(original, copy, other)])
        clouds = [sources.read(file, self.request) for file in files]
        result = self._measured(clouds, {"reference": reference, "other": other})
        if not self.as_json:
            console.say(f"{reference} against {other}: {verdict(result)}")
            _print_deviations(result)
        if self.png:
            self._draw(clouds, (reference, other), result, self.png)
        return True

    def _draw(self, clouds: list[pcac.Cloud], names: tuple[str, str], result: pcac.Comparison, png: str) -> None:
        from pcac_plugin.analysis.pictures import figures, render

        detail = f"\nY PSNR {result.psnr.y:.2f} dB" if result.psnr and result.psnr.y < math.inf else ""
        detail += f"\nD1 PSNR {result.d1_psnr:.2f} dB" if result.peak else ""
        detail = detail if result.render_psnr is None else f"\nrender PSNR {result.render_psnr:.2f} dB"
        titles, view = (os.path.basename(names[0]), os.path.basename(names[1]) + detail), render.View(*self.camera)
        with naming(" and ".join(names)):
            if result.render_psnr is None:
                color_range = self.request.options.get("color_range")
                figure = figures.comparison_figure(clouds[0], clouds[1], titles, view, color_range)
            else:
                from pcac_plugin.analysis.pictures.splats import splat_comparison_figure

                figure = splat_comparison_figure(clouds[0], clouds[1], titles, view)
        figures.save_figure(figure, png)

    def _sequences(self, reference: str, other: str, files: list[Any]) -> bool:
        with contextlib.closing(self._frame_pairs(reference, other, files)) as pairs:
            if self.check:
                verdicts = {number: self._checked([old], [new], other) for number, old, new in pairs}
                return self._report_check(reference, other, list(verdicts.values()), list(verdicts))
            names = {"reference": reference, "other": other}
            results = [self._measured(clouds, names | {"frame": number}) for number, *clouds in pairs]
        line = f"{reference} against {other}: {console.plural(len(results), 'frame')}, {_summed_up(results)}"
        console.say(line, err=self.as_json)
        return True

    def _frame_pairs(self, reference: str, other: str, files: list[Any]) -> Generator[tuple[int, Any, Any], None, None]:
        with (
            sources.sequence(files[0], self.request) as first,
            sources.sequence(files[1], self.request) as second,
            console.progress_bar(os.path.basename(other), "frames") as progress,
        ):
            if first.count != second.count:
                raise click.ClickException(
                    f"{reference} has {console.plural(first.count, 'frame')}, and {other} has {second.count:,}"
                )
            if first.other_topics and self.check:
                console.say(summaries.of_topics(reference, first.other_topics), err=True)
            for done, (old, new) in enumerate(zip(first.frames, second.frames, strict=True)):
                progress(done, first.count)
                yield old.number, old.read(), new.read()

    def _measured(self, clouds: list[pcac.Cloud], subject: dict[str, Any]) -> pcac.Comparison:
        with naming("{reference} and {other}".format(**subject)):
            result = pcac.compare(clouds[0], clouds[1], peak=self.peak, **self.request.options)
        if self.as_json:
            deviations = {name: deviation._asdict() for name, deviation in result.attributes.items()}
            facts = {"psnr": plain_psnr(result.psnr), "attributes": deviations, "identical": result.identical}
            console.say_json(subject | vars(result) | facts)
        self.results.append(result)
        return result

    def _checked(self, original: Iterable[pcac.Cloud], copy: Iterable[pcac.Cloud], other: str) -> Verdict:
        from pcac_plugin.analysis.checking import check_copy

        is_whole_archive = paths.has_suffix(other, paths.PCAC) and self.request.bounds is None
        return check_copy(original, copy, with_metadata=is_whole_archive)

    def _report_check(
        self, reference: str, other: str, verdicts: list[Verdict], frames: list[int] | None = None
    ) -> bool:
        bad = [at for at, each in enumerate(verdicts) if each.difference]
        difference = verdicts[bad[0]].difference if bad else None
        if bad and frames:
            difference = f"{len(bad):,} of {len(frames):,} frames differ; frame {frames[bad[0]]} has {difference}"
        count, reordered = sum(each.count for each in verdicts), any(each.reordered for each in verdicts)
        if self.as_json:
            facts = {"ok": not bad, "count": count, "difference": difference, "reordered": reordered}
            console.say_json({"reference": reference, "other": other, **facts})
        elif bad:
            console.complain(f"{other}: not an exact copy of {reference}: {difference}")
        else:
            amount = console.contents(count, len(frames) if frames else None)
            console.say(f"{reference} against {other}: {amount}, exact{' in another order' * reordered}")
        return not bad


def plain_psnr(psnr: Psnr | None) -> dict[str, float] | None:
    return None if psnr is None else psnr._asdict() | {"yuv": psnr.yuv}


def verdict(result: pcac.Comparison) -> str:
    if result.identical:
        return f"{console.plural(result.points[0], 'point')}, identical"
    parts = [" and ".join(f"{count:,}" for count in dict.fromkeys(result.points)) + " points"]
    if result.render_psnr is not None:
        parts.append(f"render PSNR {result.render_psnr:.2f} dB")
    spread = f" RMS, {result.position_max:.4g} at most" if result.position_max else ""
    parts.append(f"position error {result.position_rms:.4g}{spread}")
    if result.peak is not None:
        parts.append(f"D1 {result.d1_psnr:.2f}, D2 {result.d2_psnr:.2f} dB for a peak of {result.peak:g}")
    if result.psnr is not None:
        parts.append("PSNR Y {:.2f}, U {:.2f}, V {:.2f} dB".format(*result.psnr))
    others = [name for name in result.differing if name != "colors" or result.psnr is None]
    if others and "positions" not in others:  # only then do the rows correspond
        parts.append(f"differences in {', '.join(others)}")
    return "; ".join(parts)


def _print_deviations(result: pcac.Comparison) -> None:
    """Not those of a splat's axes, which a copy may list in another order with no change to the picture."""
    for name, (rms, greatest, changed) in result.attributes.items():
        if changed and (result.render_psnr is None or name not in ("scale", "rot")):
            console.say(f"  {name}: error {rms:.4g} RMS, {greatest:.4g} at most; {100 * changed:.3g}% of points differ")


def _summed_up(results: list[pcac.Comparison]) -> str:
    """Means over the pairs, with the worst beside them. As in MPEG's tests, the mean is that of the decibels."""
    points = console.plural(sum(result.points[0] for result in results), "point")
    different = [result for result in results if not result.identical]
    if not different:
        return f"{points}, identical"
    rms, most = statistics.fmean(each.position_rms for each in results), max(each.position_max for each in results)
    parts = [f"{points}, {len(results) - len(different):,} identical"]
    parts.append(f"position error {rms:.4g}" + (f" mean RMS, {most:.4g} at most" if most else ""))
    if moved := [(result.d1_psnr, result.d2_psnr) for result in results if result.peak]:
        parts.append("mean D1 {:.2f}, D2 {:.2f} dB".format(*map(statistics.fmean, zip(*moved, strict=True))))
    if lossy := [result.psnr for result in results if result.psnr and result.psnr.y < math.inf]:
        means = "mean PSNR Y {:.2f}, U {:.2f}, V {:.2f} dB".format(*map(statistics.fmean, zip(*lossy, strict=True)))
        parts.append(f"{means}, lowest Y {min(psnr.y for psnr in lossy):.2f} dB")
    if renders := [result.render_psnr for result in different if result.render_psnr is not None]:
        parts.append(f"mean render PSNR {statistics.fmean(renders):.2f} dB, lowest {min(renders):.2f} dB")
    if names := sorted({name for result in different for name in result.differing} - {"positions", "colors"}):
        parts.append(f"differences in {', '.join(names)}")
    return "; ".join(parts)
