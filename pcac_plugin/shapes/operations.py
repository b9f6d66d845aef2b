"""What a model is for. Each function takes a `Cloud`, (N, 3) positions or the path of a cloud or mesh.

`model` is a loaded `Model`, the path of its weights, "1.0" for release 1.0's, or None for the default one.
`up` is the axis that points upward in the cloud, "y" or "z". By default it is what the cloud's stored embedding
records, or else z. Points always come back in the cloud's own coordinates.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.spatial import KDTree

from pcac_plugin.container.embedding import write_embedding
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import UnsupportedError
from pcac_plugin.runtime import lazy
from pcac_plugin.shapes.embedding import CloudEmbedding, Embedding, Space, stored_embedding
from pcac_plugin.shapes.files import FilePath
from pcac_plugin.shapes.inputs import CloudLike, naming, shape_of, to_cloud
from pcac_plugin.shapes.model import Model, load_model
from pcac_plugin.shapes.sampling import ShapeFrame, Up
from pcac_plugin.shapes.silhouettes import read_image, silhouette_of
from pcac_plugin.shapes.weights import FIRST_MODEL, shipped_models

ModelLike = Model | FilePath | None

_GAP = 0.08  # of the radius: a generated point nearer than this to the input adds nothing


def embed(cloud: CloudLike, model: ModelLike = None, *, up: Up | None = None) -> np.ndarray:
    """The float32 vector of a cloud's shape, whatever its position, scale and order of points."""
    return _describe(cloud, model, up).vector


def embed_shapes(shapes: np.ndarray, model: ModelLike = None) -> np.ndarray:
    """The (N, width) vectors of (N, 2048, 3) shapes from `to_shape` or `collect`."""
    network = _loaded(model)
    with torch.inference_mode():
        batches = torch.from_numpy(shapes).split(32)
        return torch.cat([network.encode(batch.to(network.center)).cpu() for batch in batches]).numpy()


def describe(cloud: CloudLike, model: ModelLike = None, *, up: Up | None = None) -> Embedding:
    """A cloud's vector with its frame and its model's hash, which is what a .pcac file stores."""
    embedding = _describe(cloud, model, up)
    return CloudEmbedding.of(embedding, cloud.positions) if isinstance(cloud, Cloud) else embedding


def store(path: FilePath, model: ModelLike = None, *, up: Up | None = None) -> Embedding:
    """Put a .pcac file's embedding at its head, in place of any other. The coded points are copied as they are."""
    embedding = _describe(path, model, up)
    write_embedding(path, embedding.pack())
    return embedding


def preview(source: FilePath | Embedding, model: ModelLike = None) -> np.ndarray:
    """(2048, 3) points reconstructed from an embedding, or from the head of a .pcac file that has one.

    A model that ships with the package need not be named.
    """
    with naming(source):
        embedding = source if isinstance(source, Embedding) else stored_embedding(source)
        if embedding is None:
            raise UnsupportedError("it has no embedding; add one with `pcac shapes embed`")
    network = _loaded(shipped_models().get(embedding.model) if model is None else model)
    if embedding.space != Space(network.hash, network.width):
        with naming(source):
            raise UnsupportedError(f"the embedding is of model {embedding.model.hex()}, not {network.hash.hex()}")
    return embedding.frame.restore(_run(network, network.decode, embedding.vector))


def interpolate(
    first: CloudLike, last: CloudLike, steps: int = 7, model: ModelLike = None, *, up: Up | None = None
) -> np.ndarray:
    """(steps, 2048, 3) points that pass from one shape, place and size to the other, both ends included.

    All stand as the first does, if the two have different axes up.
    """
    if steps < 2:
        raise ValueError(f"steps must be at least 2, not {steps}")
    start, end = _describe(first, model, up), _describe(last, model, up)
    return np.stack([preview(_blend(start, end, share), model) for share in np.linspace(0, 1, steps)])


def complete(cloud: CloudLike, model: ModelLike = None, *, up: Up | None = None) -> Cloud:
    """The cloud's own points, unchanged, then new ones where the model expects more of the shape.

    The attribute "generated" is 1 for new points. They copy their other attributes from the nearest given point.
    """
    network, given = _loaded(model), to_cloud(cloud)
    with naming(cloud):
        shape, frame = shape_of(given, up)
    guesses = _run(network, network.complete, shape)
    whole, errors = guesses[:, :3], guesses[:, 3]
    finite = np.flatnonzero(np.isfinite(given.positions).all(axis=1))
    tree = KDTree(frame.normalize(given.positions[finite]), balanced_tree=False)
    whole = whole[tree.query(whole)[0] > np.maximum(errors, _GAP)]
    if network.fitter is not None:
        whole = network.fitter.missing_surface(shape, whole)
    gaps, nearest = tree.query(whole)
    new = gaps > _GAP
    rows = np.concatenate([np.arange(len(given)), finite[nearest[new]]])
    attributes = {name: values[rows] for name, values in given.attributes.items()}
    attributes["generated"] = attributes.get("generated", np.zeros(len(rows), np.uint8))
    attributes["generated"][len(given) :] = 1
    added = _on_grid_of(given, frame.restore(whole[new]))
    metadata = {key: value for key, value in given.metadata.items() if key not in ("embedding", "grid")}
    return Cloud(np.concatenate([given.positions, added]), attributes, metadata, given.color_range)


def from_image(image: Image.Image | FilePath, model: ModelLike = None, *, up: Up = "z") -> np.ndarray:
    """(2048, 3) points in the unit ball, from a picture of one upright object on a plain background.

    It takes a tree model, so the default here is release 1.0's.
    """
    network = _loaded(FIRST_MODEL if model is None else model)
    if network.size == "attention":
        raise UnsupportedError("an attention model cannot read pictures; name none, or one of size small or paper")
    with naming(image):
        silhouette = silhouette_of(image if isinstance(image, Image.Image) else read_image(image))
    return (
        ShapeFrame(np.zeros(3), 1.0, up).restore(_run(network, network.from_silhouettes, silhouette)).astype(np.float32)
    )


def cluster(
    clouds: Iterable[CloudLike], model: ModelLike = None, *, perplexity: float = 40, up: Up | None = None
) -> np.ndarray:
    """(N, 2) places, by t-SNE, where similar shapes lie together."""
    return map_vectors(np.array([embed(cloud, model, up=up) for cloud in clouds]), perplexity)


def map_vectors(vectors: np.ndarray, perplexity: float = 40) -> np.ndarray:
    """The t-SNE of (N, width) embeddings, with the perplexity lowered if there are too few for it."""
    if len(vectors) < 3:
        raise ValueError(f"clustering needs at least 3 clouds, not {len(vectors)}")
    perplexity = min(perplexity, max(1, (len(vectors) - 1) / 3))
    start = "pca" if np.ptp(vectors, axis=0).any() else "random"
    manifold = lazy.load("sklearn.manifold")  # a second's import that nothing else needs
    return manifold.TSNE(perplexity=perplexity, metric="cosine", init=start, random_state=0).fit_transform(vectors)


def _describe(cloud: CloudLike, model: ModelLike, up: Up | None) -> Embedding:
    network = _loaded(model)
    shape, frame = shape_of(cloud, up)
    return Embedding(network.hash, frame, embed_shapes(shape[None], network)[0])


def _loaded(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def _run(network: Model, method: Callable[[torch.Tensor], torch.Tensor], item: np.ndarray) -> np.ndarray:
    with torch.inference_mode():
        return method(torch.from_numpy(item).to(network.center)[None])[0].cpu().numpy()


def _on_grid_of(cloud: Cloud, points: np.ndarray) -> np.ndarray:
    """New points in the cloud's own type, if it holds them, and on its grid, so that its format can still store it."""
    kind = cloud.positions.dtype
    if kind.kind in "iu":
        points = np.rint(points)
        fits = ((np.iinfo(kind).min <= points) & (points <= np.iinfo(kind).max)).all()
        return points.astype(kind if fits else np.int64)
    if grid := cloud.metadata.get("position_grid"):
        points = np.rint((points - grid["offset"]) / grid["scale"]) * grid["scale"] + grid["offset"]
    return points.astype(kind)


def _blend(start: Embedding, end: Embedding, share: float) -> Embedding:
    def mix(first: Any, last: Any) -> Any:
        return (1 - share) * first + share * last

    frame = ShapeFrame(
        mix(start.frame.center, end.frame.center), mix(start.frame.radius, end.frame.radius), start.frame.up
    )
    return Embedding(start.model, frame, mix(start.vector, end.vector))
