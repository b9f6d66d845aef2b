"""Train the default shape model: `python -m training.shapes FOLDER`, where FOLDER holds the scans (see scans.py)."""

import time
from pathlib import Path

import click

from pcac_plugin.shapes.training import train
from pcac_plugin.shapes.weights import DEFAULT_MODEL
from training.shapes.examples import make_examples, make_exemplars
from training.shapes.scans import training_scans


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("-o", "--output", type=Path, default=DEFAULT_MODEL, help="The weights to write.")
@click.option("--minutes", default=60.0, show_default=True, help="Of processor time.")
@click.option("--count", default=20_000, show_default=True, help="How many examples to make.")
def main(folder: Path, output: Path, minutes: float, count: int) -> None:
    shapes, kinds = make_examples(count, *training_scans(folder), seed=1)
    train(
        shapes,
        output,
        minutes=minutes,
        size="attention",
        kinds=kinds,
        upright=make_exemplars(seed=2),
        progress=True,
        clock=time.process_time,
    )


if __name__ == "__main__":
    main()
