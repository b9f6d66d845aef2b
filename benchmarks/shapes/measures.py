"""The shapes that the benchmarks score, and how they are scored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from pcac_plugin.shapes.batches import turned
from pcac_plugin.shapes.embedding import Embedding, similarity
from pcac_plugin.shapes.model import Model
from pcac_plugin.shapes.operations import embed_shapes
from pcac_plugin.shapes.sampling import ShapeFrame, to_shape, tree_order


@dataclass
class LabelledShapes:
    shapes: np.ndarray
    labels: np.ndarray


def modelnet(folder: Path, *, test: bool) -> LabelledShapes:
    """One split of ModelNet10, from FOLDER/shapes/shapes.npz."""
    with np.load(folder / "shapes" / "shapes.npz") as arrays:
        chosen = arrays["is_test"] == test
        shapes = np.stack([to_shape(points)[0] for points in arrays["points"][chosen]])
        return LabelledShapes(shapes, arrays["labels"][chosen])


def apply(network: Callable[[torch.Tensor], torch.Tensor], inputs: np.ndarray) -> np.ndarray:
    with torch.no_grad():
        return torch.cat([network(batch).cpu() for batch in torch.from_numpy(inputs).split(8)]).numpy()


def mean_chamfer(clouds: Iterable[np.ndarray], others: Iterable[np.ndarray]) -> float:
    """1000 times the mean Chamfer distance between corresponding clouds of any size."""
    both_ways = [(pair, pair[::-1]) for pair in zip(clouds, others, strict=True)]
    return 1000 * np.mean([sum(np.mean(KDTree(a).query(b)[0] ** 2) for a, b in ways) for ways in both_ways])


def stored_vectors(model: Model, shapes: np.ndarray) -> np.ndarray:
    """The shapes' vectors as files store them, at a byte a number."""
    frame = ShapeFrame(np.zeros(3), 1.0)
    embeddings = (Embedding(bytes(8), frame, vector) for vector in embed_shapes(shapes, model))
    return np.array([Embedding.unpack(embedding.pack()).vector for embedding in embeddings])


def neighbor_accuracy(model: Model, labelled: LabelledShapes) -> float:
    """How often the nearest other shape has the same class."""
    vectors = stored_vectors(model, labelled.shapes)
    scores = similarity(vectors, vectors)
    np.fill_diagonal(scores, -1)
    return np.mean(labelled.labels[scores.argmax(axis=1)] == labelled.labels)


def turned_shapes(shapes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Each shape turned about z by its angle, in radians."""
    return tree_order(turned(torch.from_numpy(shapes), torch.from_numpy(angles).float()).numpy())
