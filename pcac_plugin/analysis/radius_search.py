"""The paper profile's search for r, laid open for study (docs/paper.md)."""

from __future__ import annotations

import os
from dataclasses import dataclass

from pcac_plugin.coders.lossy_color.settings import check_colors, first_settings
from pcac_plugin.coders.paper.search import RadiusCost
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.options import Options
from pcac_plugin.runtime import lazy


@dataclass(frozen=True)
class RadiusSearch:
    """The result of `search_radius`."""

    r: float
    q: float
    probes: dict[float, float]  # the cost a point of each r tried, in the order tried

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Save a picture of the probes, like the paper's figure 2."""
        figures = lazy.load("pcac_plugin.analysis.pictures.figures")
        figure = figures.new_figure(7.5, 4.5)
        axes = figure.subplots()
        axes.plot(*zip(*sorted(self.probes.items()), strict=True), "o-", color=figures.PALETTE[0], lw=1, ms=4)
        for number, probe in enumerate(list(self.probes.items())[:10], 1):
            axes.annotate(str(number), probe, (0, 7), textcoords="offset points", ha="center", color=figures.MUTED)
        axes.axvline(self.r, color=figures.PALETTE[1], lw=1)
        title = f"Ternary search at q = {self.q:g}: r = {self.r:g} after {len(self.probes)} probes"
        figures.style_plot(axes, title, "distance threshold r", "rate-distortion cost a point")
        figures.use_log_rate(axes)
        figures.save_figure(figure, path)


def search_radius(
    cloud: Cloud, q: float, *, alpha: float = 10.0, beta: float = 5.0, threads: int | None = None
) -> RadiusSearch:
    """The search for r that `encode(cloud, q=q, profile="paper")` makes, with every probe."""
    options = Options(q=q, profile="paper", alpha=alpha, beta=beta, threads=threads)
    cloud.validate()
    if "colors" not in cloud.attributes:
        raise ValueError('the search for r needs "colors", which the cloud lacks')
    colors = cloud.attributes["colors"]
    check_colors(colors.dtype, colors.shape[1:])
    lossy = first_settings(options)
    r, probes = RadiusCost(cloud.positions, colors, cloud.full_color()).search(lossy, threads)
    return RadiusSearch(r, lossy.q, probes)
