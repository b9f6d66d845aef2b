"""The default shape model against release 1.0's: `python -m benchmarks.shapes FOLDER SCANS`.

FOLDER holds shapes/shapes.npz, and SCANS the scans that training/shapes/scans.py lists.
"""

from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.scores import print_table
from benchmarks.shapes.measures import apply, mean_chamfer, modelnet, neighbor_accuracy, stored_vectors, turned_shapes
from pcac_plugin import shapes as library
from pcac_plugin.analysis.pictures.figures import save_figure
from pcac_plugin.shapes.inputs import shape_of
from pcac_plugin.shapes.model import Model
from pcac_plugin.shapes.pictures import RECONSTRUCTION, ShapePanel, gallery
from pcac_plugin.shapes.sampling import POINTS
from pcac_plugin.shapes.silhouettes import random_silhouettes
from training.shapes.scans import SET_ASIDE, files_of

CUTS_A_SCAN = 10  # the scans are few
PICTURED = {"Breyer_Horse": "horse", "Schleich_Lion": "lion", "Nintendo_Yoshi": "toy", "power_drill": "drill"}
PICTURED |= {"pitcher_base": "pitcher", "windex_bottle": "spray bottle"}


def cut(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The shape without 25 to 50% of its points: those beyond a random plane, or those around a random point."""
    share = rng.uniform(0.25, 0.5)
    if rng.random() < 0.5:
        depth = shape @ rng.normal(size=3)
    else:
        depth = np.square(shape - shape[rng.integers(POINTS)]).sum(axis=1)
    return shape[np.argsort(depth)[int(share * POINTS) :]]


def previews(model: Model, shapes: np.ndarray) -> np.ndarray:
    return apply(model.decode, stored_vectors(model, shapes))


def completion_distance(model: Model, shapes: np.ndarray) -> float:
    rng = np.random.default_rng(0)
    return mean_chamfer((library.complete(cut(shape, rng), model).positions for shape in shapes), shapes)


def image_distance(model: Model, shapes: np.ndarray) -> float:
    """After the best quarter turn of all the guesses at once: ModelNet faces another way than the training shapes."""
    torch.manual_seed(0)
    guesses = apply(lambda batch: model.from_silhouettes(random_silhouettes(batch)), shapes)
    turns = (np.full(len(shapes), quarters * np.pi / 2) for quarters in range(4))
    return min(mean_chamfer(turned_shapes(guesses, angles), shapes) for angles in turns)


def draw_previews(scans: dict[Path, np.ndarray], picture: Path) -> None:
    chosen = {title: shape for name, title in PICTURED.items() for path, shape in scans.items() if name in str(path)}
    rebuilt = previews(library.load_model(), np.stack(list(chosen.values())))
    panels = [ShapePanel(title, "scan", shape) for title, shape in chosen.items()]
    panels += [ShapePanel("from 572 bytes", RECONSTRUCTION, shape) for shape in rebuilt]
    save_figure(gallery(panels, columns=len(chosen)), picture)


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("scans_folder", metavar="SCANS", type=Path)
@click.option("--picture", type=Path, help="Also draw some scans and their previews.")
def main(folder: Path, scans_folder: Path, picture: Path | None) -> None:
    test = modelnet(folder, test=True)
    by_path = {path: shape_of(path, each.up)[0] for each in SET_ASIDE for path in files_of(scans_folder, each)}
    scans = np.stack(list(by_path.values()))
    distances = {
        "Preview, ModelNet10": lambda model: mean_chamfer(previews(model, test.shapes), test.shapes),
        "Preview, scans": lambda model: mean_chamfer(previews(model, scans), scans),
        "Completion, ModelNet10": lambda model: completion_distance(model, test.shapes),
        "Completion, scans": lambda model: completion_distance(model, scans.repeat(CUTS_A_SCAN, axis=0)),
    }
    models, rows = (library.load_model("1.0"), library.load_model()), []
    for name, distance in distances.items():
        first, default = map(distance, models)
        rows.append((name, f"{first:.2f}", f"{default:.2f}", f"{default / first - 1:+.0%}"))
    rows.append(("Nearest other shape has the class", *(f"{neighbor_accuracy(each, test):.1%}" for each in models), ""))
    rows.append(("From a silhouette, ModelNet10", f"{image_distance(models[0], test.shapes):.2f}", "", ""))
    print_table(("", "Release 1.0's model", "Default model", "Change"), rows)
    if picture:
        draw_previews(by_path, picture)


if __name__ == "__main__":
    main()
