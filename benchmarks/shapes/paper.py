"""The paper's comparisons on ModelNet10: `python -m benchmarks.shapes.paper FOLDER`.

FOLDER holds shapes/shapes.npz. Six networks are trained for --seconds each, and stay in --runs for the next run.
"""

from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.scores import print_table
from benchmarks.shapes.measures import LabelledShapes, apply, mean_chamfer, modelnet, turned_shapes
from benchmarks.shapes.networks import PointNet, frechet_distance
from benchmarks.shapes.runs import TrainingRuns
from pcac_plugin.shapes.batches import in_tilted_order
from pcac_plugin.shapes.sampling import POINTS

CLASSIFIER_SECONDS = 10


def report_floor(test: LabelledShapes, classifier: PointNet) -> None:
    """The distance between two samplings of one surface falls as 1 / points, so two halves give twice the floor."""
    shuffled = np.random.default_rng(0).permutation(test.shapes, axis=1)
    floor = mean_chamfer(shuffled[:, : POINTS // 2], shuffled[:, POINTS // 2 :]) / 2
    correct = np.mean(apply(classifier, test.shapes).argmax(axis=1) == test.labels)
    print(f"{len(test.shapes)} test shapes. Sampling floor: {floor:.2f}. PointNet's accuracy: {correct:.1%}.\n")


def scores(network: torch.nn.Module, test: np.ndarray, classifier: PointNet) -> list[str]:
    """The Chamfer distance, the same for shapes turned about z, and the FPD."""
    turned = turned_shapes(test, np.random.default_rng(0).uniform(0, 2 * np.pi, len(test)))
    outputs, turned_outputs = (apply(lambda batch: network(in_tilted_order(batch)), each) for each in (test, turned))
    fpd = frechet_distance(apply(classifier.features, test), apply(classifier.features, outputs))
    return [f"{score:.2f}" for score in (mean_chamfer(outputs, test), mean_chamfer(turned_outputs, turned), fpd)]


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--runs", "runs_folder", type=Path, default="build/shapes", show_default=True)
@click.option("--seconds", default=20.0, show_default=True, help="Of training, for each network compared.")
@click.option("--published", is_flag=True, help="Also train FoldingNet at its published size.")
def main(folder: Path, runs_folder: Path, seconds: float, published: bool) -> None:
    runs, test = TrainingRuns(folder, runs_folder), modelnet(folder, test=True)
    classifier = runs.point_net(CLASSIFIER_SECONDS)
    report_floor(test, classifier)
    networks = {
        f"TreeGCN-ED, width {width}" + ", `--rotate`" * rotate: runs.autoencoder(seconds, width, rotate=rotate)
        for rotate in (False, True)
        for width in (256, 512)
    }
    networks["TreeGCN-ED, width 512, no guide"] = runs.autoencoder(seconds, 512, rotate=False, guided=False)
    networks["FoldingNet, slimmed"] = runs.folding_net(seconds, slim=True)
    if published:
        networks["FoldingNet, published size"] = runs.folding_net(seconds, slim=False)
    rows = [(name, *scores(network, test.shapes, classifier)) for name, network in networks.items()]
    print_table((f"Trained for {seconds:g} s", "Chamfer", "Chamfer, turned shapes", "FPD"), rows)


if __name__ == "__main__":
    main()
