"""TreeGCN-ED on ModelNet10: `python -m benchmarks.shapes FOLDER`, where FOLDER holds shapes/shapes.npz.

Training takes 7 minutes of one core and six times --seconds. The weights stay in --runs for the next run.
"""

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import torch
from scipy.spatial import KDTree

from benchmarks.scores import print_table
from benchmarks.shapes_networks import PointNet, frechet_distance
from benchmarks.shapes_runs import Runs, Split
from pcac_plugin import shapes
from pcac_plugin.shapes.chamfer import chamfer
from pcac_plugin.shapes.embedding import Embedding, similarity
from pcac_plugin.shapes.model import Model
from pcac_plugin.shapes.operations import embed_shapes
from pcac_plugin.shapes.sampling import POINTS, ShapeFrame, tree_order, turn
from pcac_plugin.shapes.silhouettes import random_view
from pcac_plugin.shapes.stages import cut

MODEL_SECONDS, CLASSIFIER_SECONDS = 240, 10
UNIT = ShapeFrame(np.zeros(3), 1.0)


def apply(network: Callable[[torch.Tensor], torch.Tensor], inputs: np.ndarray) -> np.ndarray:
    with torch.no_grad():
        return torch.cat([network(batch).cpu() for batch in torch.from_numpy(inputs).split(8)]).numpy()


def distance(clouds: np.ndarray, others: np.ndarray) -> str:
    """1000 times the mean Chamfer distance between corresponding clouds."""
    return f"{1000 * chamfer(torch.tensor(clouds), torch.tensor(others)).mean():.2f}"


def accuracy(model: Model, queries: Split, known: Split) -> str:
    """How often a query's nearest known shape, other than itself, has its class, by embeddings as files store them."""
    scores = similarity(stored(model, queries.shapes), stored(model, known.shapes))
    if queries is known:
        np.fill_diagonal(scores, -1)
    return f"{np.mean(known.labels[scores.argmax(axis=1)] == queries.labels):.1%}"


def stored(model: Model, clouds: np.ndarray) -> np.ndarray:
    vectors = embed_shapes(clouds, model)
    return np.array([Embedding.unpack(Embedding(bytes(8), UNIT, vector).pack()).vector for vector in vectors])


def report_floor(test: Split, classifier: PointNet) -> None:
    """The distance between two samplings of one surface falls as 1 / points, so two halves give twice the floor."""
    shuffled = torch.from_numpy(np.random.default_rng(0).permutation(test.shapes, axis=1))
    floor = 1000 * chamfer(*shuffled.split(POINTS // 2, dim=1)).mean() / 2
    correct = np.mean(apply(classifier, test.shapes).argmax(axis=1) == test.labels)
    print(f"{len(test.shapes)} test shapes. Sampling floor: {floor:.2f}. PointNet's accuracy: {correct:.1%}.\n")


def report_reconstruction(runs: Runs, classifier: PointNet, seconds: float, published: bool) -> None:
    networks = {
        "TreeGCN-ED, small": runs.autoencoder(seconds, 512, rotate=False),
        "FoldingNet, slimmed": runs.folding_net(seconds, slim=True),
    }
    if published:
        networks["FoldingNet, published size"] = runs.folding_net(seconds, slim=False)
    test, rows = runs.test.shapes, []
    for name, network in networks.items():
        outputs = apply(network, test)
        fpd = frechet_distance(apply(classifier.features, test), apply(classifier.features, outputs))
        rows.append((name, distance(outputs, test), f"{fpd:.2f}"))
    print_table((f"Trained for {seconds:g} s", "Chamfer", "FPD"), rows)


def report_uses(runs: Runs, models: dict[str, Model]) -> None:
    test, rng = runs.test.shapes, np.random.default_rng(0)
    parts = [cut(shape, rng.uniform(0.25, 0.5), rng) for shape in test]
    views = np.stack([random_view(shape, rng) for shape in test])

    def each(clouds: list[np.ndarray]) -> str:
        return f"{np.mean([whole_distance(cloud, shape) for cloud, shape in zip(clouds, test, strict=True)]):.2f}"

    def column(model: Model) -> dict[str, str]:
        mean_shape = apply(model.decode, embed_shapes(runs.train.shapes, model).mean(axis=0, keepdims=True))
        return {
            "Nearest neighbour among the training shapes": accuracy(model, runs.test, runs.train),
            "Nearest neighbour among the other test shapes": accuracy(model, runs.test, runs.test),
            "Chamfer of the preview": distance(apply(model.decode, stored(model, test)), test),
            "Chamfer of a part, 25 to 50% cut away": each(parts),
            "Chamfer of its completion": each([shapes.complete(part, model).positions for part in parts]),
            "Chamfer of the mean shape": distance(mean_shape.repeat(len(test), axis=0), test),
            "Chamfer from one image": faced_distance(apply(model.from_silhouettes, views), test),
        }

    columns = [column(model) for model in models.values()]
    print_table(("Model", *models), [(name, *(scores[name] for scores in columns)) for name in columns[0]])


def faced_distance(clouds: np.ndarray, others: np.ndarray) -> str:
    """The distance after the best quarter turn of all the clouds at once: data sets face different ways."""
    return min((distance(turn(clouds, quarters * np.pi / 2), others) for quarters in range(4)), key=float)


def whole_distance(cloud: np.ndarray, other: np.ndarray) -> float:
    """1000 times the Chamfer distance between two clouds of any size."""
    return 1000 * sum(np.mean(KDTree(a).query(b)[0] ** 2) for a, b in ((cloud, other), (other, cloud)))


def report_ablation(runs: Runs, seconds: float) -> None:
    test, rows = runs.test.shapes, []
    turned = tree_order(turn(test, np.random.default_rng(0).uniform(0, 2 * np.pi, len(test))))
    settings = [(width, rotate, True) for rotate in (False, True) for width in (256, 512)] + [(512, False, False)]
    for width, rotate, guided in settings:
        model = runs.autoencoder(seconds, width, rotate=rotate, guided=guided)
        name = f"{width}" + ", rotation" * rotate + ", Chamfer loss alone" * (not guided)
        scores = [distance(apply(model, clouds), clouds) for clouds in (test, turned)]
        rows.append((name, *scores, accuracy(model, runs.test, runs.train)))
    print_table((f"Trained for {seconds:g} s", "Chamfer", "Chamfer, turned shapes", "Nearest neighbour"), rows)


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--runs", "runs_folder", type=Path, default="build/shapes", show_default=True)
@click.option("--seconds", default=20.0, show_default=True, help="Of training, for each network compared.")
@click.option("--published", is_flag=True, help="Also train FoldingNet at its published size.")
def main(folder: Path, runs_folder: Path, seconds: float, published: bool) -> None:
    runs = Runs(folder / "shapes" / "shapes.npz", runs_folder)
    classifier = runs.point_net(CLASSIFIER_SECONDS)
    report_floor(runs.test, classifier)
    report_reconstruction(runs, classifier, seconds, published)
    report_ablation(runs, seconds)
    report_uses(runs, {"ModelNet10": runs.whole_model(MODEL_SECONDS), "default": shapes.load_model()})


if __name__ == "__main__":
    main()
