"""Pictures of Gaussian splats, drawn as splats: on black, and in perspective."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from pcac_plugin.analysis.pictures.figures import DOTS_PER_INCH, Panel, draw_panel, new_figure
from pcac_plugin.analysis.pictures.viewpoint import View, view_axes, view_of
from pcac_plugin.analysis.splat_views import CLOSE, WHOLE, Subject
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import PcacError
from pcac_plugin.model.splats import Splats, visible
from pcac_plugin.numerics.splatting import Pinhole, draw

_ASPECT = 3 / 4
_PANEL_PIXELS = 720


def splat_figure(cloud: Cloud, size: int, view: View) -> Figure:
    """The figure is `size` pixels wide."""
    [camera] = _cameras(cloud, view, size, [WHOLE])
    figure = Figure(((camera.width + 0.01) / DOTS_PER_INCH, (camera.height + 0.01) / DOTS_PER_INCH), DOTS_PER_INCH)
    figure.figimage(draw(Splats.of(visible(cloud)), camera)[..., :3])
    return figure


def splat_comparison_figure(reference: Cloud, other: Cloud, titles: Sequence[str], view: View) -> Figure:
    """Both scenes and a map of their difference: in one row whole, and in another from close by."""
    cameras = _cameras(reference, view, _PANEL_PIXELS, [WHOLE, CLOSE])
    scenes = (Splats.of(visible(cloud)) for cloud in (reference, other))
    images = np.array([[draw(splats, camera)[..., :3] for camera in cameras] for splats in scenes])
    errors = 255 * np.sqrt(np.square(images[0] - images[1]).mean(axis=-1))
    key = ScalarMappable(Normalize(0, max(np.percentile(errors, 99.9), 1)), colormaps["inferno"])
    inches = _PANEL_PIXELS / DOTS_PER_INCH
    figure = new_figure(3 * inches + 0.3, 2 * _ASPECT * inches + 1.1)
    captions = [*titles, "error, RMS of RGB in 255ths"]
    for row, places in enumerate(figure.subplots(2, 3)):
        for column, image in enumerate([*images[:, row], key.to_rgba(errors[row])]):
            panel = Panel(image, "" if row else captions[column], key if (row, column) == (1, 2) else None)
            draw_panel(figure, places[column], panel)
    return figure


def _cameras(cloud: Cloud, view: View, width: int, distances: Sequence[float]) -> list[Pinhole]:
    if not len(cloud):
        raise PcacError("the cloud has no splats to draw")
    subject = Subject.of(cloud)
    frame = view_axes(view_of(cloud, view), subject.middle[None]).T
    return [subject.camera(frame, distance, width, round(_ASPECT * width)) for distance in distances]
