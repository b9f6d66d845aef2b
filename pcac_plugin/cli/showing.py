"""`pcac view`: a cloud, tiles or frames, in a window or in a picture."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import pcac_plugin as pcac
from pcac_plugin.cli import common, console, flags, paths, pictures, pipes, sources
from pcac_plugin.model.errors import naming

if TYPE_CHECKING:
    from pcac_plugin.analysis.pictures.render import View
    from pcac_plugin.api.request import Request

_STILL_PIXELS, _ANIMATION_PIXELS = 1400, 640
_MOST_ANIMATED = 300  # frames in a picture, all of which are in memory at once
_AIMED_AT = 5  # frames, spread over the sequence
_USUAL_FPS = 10.0


@click.command(cls=common.SectionedCommand, short_help="Show a cloud or play frames, in a window or to a picture.")
@click.argument("names", metavar="FILE...", nargs=-1, required=True)
@click.option("--png", metavar="FILE", help="Draw to this file, which needs neither a display nor Open3D.")
@click.option("--size", type=click.IntRange(16, 8192), metavar="PIXELS", help="Its longer side.")
@click.option("--color-by", metavar="NAME", help="Colour the points by this attribute, or by x, y or z.")
@click.option("--frames", "as_frames", is_flag=True, help="Play the files one after another, and not side by side.")
@click.option("--fps", type=click.FloatRange(0.01, 1000), help="Frames a second. Default: by their times, or 10.")
@common.force_option
@pictures.camera_flags
@flags.reading
@flags.max_points
def view(
    names: Sequence[str],
    png: str | None,
    size: int | None,
    color_by: str | None,
    as_frames: bool,
    fps: float | None,
    force: bool,
    **settings: Any,
) -> None:
    """Show a file in any format, or several tiles or their folder as one cloud.

    A cloud without colours is coloured by intensity or by height. Frames are played, or drawn as an animated .gif, .png
    or .webp picture.
    """
    from pcac_plugin.analysis.pictures import animation, render
    from pcac_plugin.api.request import Request

    angle = render.View(*pictures.take_camera(settings))
    request = Request.of(**flags.given(settings))
    name = names[0] if len(names) == 1 else console.plural(len(names), "file")
    with pipes.reading(name) as source, naming(name):
        if as_frames:
            source = paths.frame_names(sources.cloud_files(names))
        elif len(names) > 1 or paths.is_folder(name):
            source = [each.path for each in sources.cloud_files(names, prefer_pcac=True)]
        moves = sources.has_frames(source, request) and not isinstance(request.frame, str)
        if png:
            pictures.check_path(
                png, force, *names, suffixes=animation.ANIMATED_SUFFIXES if moves else pictures.SUFFIXES
            )
        picture = _Picture(name, angle, color_by, png, size)
        if moves:
            picture.show_frames(_Film(source, request), fps)
        else:
            picture.show_cloud(_enough_to_draw(source, request, all_splats=bool(png) and color_by is None))


def _enough_to_draw(source: Any, request: Request, all_splats: bool) -> pcac.Cloud:
    """A picture cannot show more than a few million points, and a large .pcac file has them in its overview.

    all_splats: splats are to be drawn as such, and a sample of them would be full of holes.
    """
    from pcac_plugin.analysis.pictures import render
    from pcac_plugin.api.files import open_any, reads_as_pcac
    from pcac_plugin.model.splats import can_be_drawn

    request, most = sources.request_for(source, request), None
    if request.max_points is None and not sources.has_frames(source, request) and reads_as_pcac(source, request.format):
        with open_any(source, None, request.columns, request.format, **request.limits) as reader:
            most = render.points_to_draw(reader)
            cloud = sources.with_color_range(reader.read(bounds=request.bounds, max_points=most), request)
    else:
        cloud = sources.read(source, dataclasses.replace(request, max_points=request.max_points or render.MAX_POINTS))
        most = render.MAX_POINTS if request.max_points is None and 4 * len(cloud) >= render.MAX_POINTS else None
    return sources.read(source, request) if most and all_splats and can_be_drawn(cloud) else cloud


class _Picture(NamedTuple):
    """How to show something. Without `png` it goes to a window."""

    name: str
    angle: View
    color_by: str | None
    png: str | None
    size: int | None

    def show_cloud(self, cloud: pcac.Cloud) -> None:
        from pcac_plugin.analysis.pictures import figures, still
        from pcac_plugin.model.splats import can_be_drawn
        from pcac_plugin.open3d_io import window

        if self.png is None:
            window.show(cloud, os.path.basename(self.name), self.angle, self.color_by)
            return
        if self.color_by is None and can_be_drawn(cloud):
            from pcac_plugin.analysis.pictures.splats import splat_figure

            figure = splat_figure(cloud, self.size or _STILL_PIXELS, self.angle)
        else:
            figure = still.cloud_figure(cloud, self.size or _STILL_PIXELS, self.angle, self.color_by)
        figures.save_figure(figure, self.png)
        console.say(f"{self.name} -> {self.png}: {console.plural(len(cloud), 'point')}")

    def show_frames(self, film: _Film, fps: float | None) -> None:
        from pcac_plugin.analysis.pictures import animation
        from pcac_plugin.open3d_io import window

        scene = animation.Staging(film.clouds(_AIMED_AT), self.size or _ANIMATION_PIXELS, self.angle, self.color_by)
        seconds = 1 / fps if fps else film.seconds_a_frame()
        if self.png is None:
            loop = ((cloud, scene.coloring(cloud).rgb) for _ in itertools.count() for cloud in film.clouds(film.count))
            window.play(loop, seconds, os.path.basename(self.name), scene.camera)
            return
        images = scene.images(film.clouds(_MOST_ANIMATED, show_progress=True))
        drawn = animation.save_animation(images, seconds * film.step_for(_MOST_ANIMATED), self.png)
        share = f" of {film.count:,}" if drawn < film.count else ""
        console.say(f"{self.name} -> {self.png}: {console.plural(drawn, 'frame')}{share}")


class _Film:
    """Frames that can be gone through again and again."""

    def __init__(self, source: Any, request: Request) -> None:
        self._source, self._request = source, request
        with sources.sequence(source, request) as sequence:
            self.count = sequence.count
            self._times = [frame.time_of(frame.read()) for frame in itertools.islice(sequence.frames, 3)]

    def step_for(self, most: int) -> int:
        return max(-(-self.count // most), 1)

    def clouds(self, most: int, show_progress: bool = False) -> Iterator[pcac.Cloud]:
        """No more than `most` frames, evenly spaced."""
        step = self.step_for(most)
        with (
            sources.sequence(self._source, self._request) as sequence,
            console.progress_bar("drawing", "frames", quiet=not show_progress) as progress,
        ):
            for done, frame in enumerate(itertools.islice(sequence.frames, 0, None, step)):
                progress(done, -(-self.count // step))
                yield sources.with_color_range(frame.read(), self._request)

    def seconds_a_frame(self) -> float:
        """By the first frames' times, if they have any and run like a film and not like a survey's days."""
        import numpy as np

        ticks = [int(np.asarray(time).astype(np.int64)) for time in self._times if time is not None]
        seconds = (ticks[-1] - ticks[0]) / (len(ticks) - 1) / 1e9 if len(ticks) > 1 else 0
        return seconds if 0.001 <= seconds <= 2 else 1 / _USUAL_FPS
