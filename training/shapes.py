"""Train the default shape model on generated objects: `python -m training.shapes`."""

import time
from pathlib import Path

import click
import numpy as np
from tqdm import trange

from pcac_plugin.analysis.pictures.figures import save_figure
from pcac_plugin.shapes.embedding import DEFAULT_MODEL
from pcac_plugin.shapes.pictures import loss_figure
from pcac_plugin.shapes.sampling import POINTS, to_shape
from pcac_plugin.shapes.training import train
from training.shapes_generator import generate, pose


def generated_shapes(count: int, seed: int, *, posed: bool) -> np.ndarray:
    rng = np.random.default_rng(seed)
    shapes = np.empty((count, POINTS, 3), np.float32)
    for index in trange(count, desc="generating", mininterval=1):
        points = generate(rng)
        shapes[index] = to_shape(pose(points, rng) if posed else points)[0]
    return shapes


@click.command(help=__doc__)
@click.option("-o", "--output", type=Path, default=DEFAULT_MODEL, help="The weights to write.")
@click.option("--plot", type=Path, help="A loss plot to write.")
@click.option("--minutes", default=18.0, show_default=True, help="Of processor time.")
@click.option("--count", default=32_000, show_default=True, help="How many objects to generate.")
def main(output: Path, plot: Path | None, minutes: float, count: int) -> None:
    shapes, upright = generated_shapes(count, 1, posed=True), generated_shapes(count // 4, 2, posed=False)
    distances = train(shapes, output, minutes=minutes, upright=upright, progress=True, clock=time.process_time)
    if plot:
        save_figure(loss_figure(distances), plot)


if __name__ == "__main__":
    main()
