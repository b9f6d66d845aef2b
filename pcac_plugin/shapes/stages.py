"""The three things that a model learns: to reconstruct a shape, to complete a part and to read a silhouette."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from pcac_plugin.shapes.chamfer import chamfer
from pcac_plugin.shapes.model import Model
from pcac_plugin.shapes.sampling import POINTS, ShapeFrame, resample, tree_order, turn
from pcac_plugin.shapes.silhouettes import random_view
from pcac_plugin.shapes.trainer import Step, Trainer

BATCH = 16
RATES = {"small": 3e-3, "paper": 2e-4}

_CALIBRATION_SHAPES = 4096


def learn_shapes(trainer: Trainer, model: Model, shapes: np.ndarray, seconds: float, *, rotate: bool) -> None:
    """Train the autoencoder on (N, 2048, 3) shapes, and calibrate its embeddings."""
    parameters = [*model.encoder.parameters(), *model.decoder.parameters()]
    trainer.run("shapes", parameters, reconstruction(model, shapes, rotate=rotate), seconds, RATES[model.size])
    rng = np.random.default_rng(trainer.seed)
    sample = shapes[rng.permutation(len(shapes))[:_CALIBRATION_SHAPES]]
    model.calibrate(torch.from_numpy(_turned(sample, rng) if rotate else sample))


def learn_completion(trainer: Trainer, model: Model, shapes: np.ndarray, seconds: float, *, rotate: bool) -> None:
    """Teach a copy of the encoder to give the whole shape's embedding, and its place, from a part."""

    def step(rng: np.random.Generator, _: float) -> tuple[Tensor, Tensor]:
        wholes = _draw(shapes, rng, rotate)
        parts = [resample(cut(whole, rng.uniform(0, 0.55), rng), rng) for whole in wholes]
        frames = [ShapeFrame.around(part) for part in parts]
        inputs = tree_order(np.stack([frame.normalize(part) for frame, part in zip(frames, parts, strict=True)]))
        centers = _tensor(np.stack([frame.center for frame in frames]), model)[:, None]
        radii = _tensor(np.array([frame.radius for frame in frames]), model)[:, None, None]
        return _loss(model.complete(_tensor(inputs, model)) * radii + centers, _tensor(wholes, model), 0.1)

    if "completion" not in trainer.histories:
        model.partial_encoder.load_state_dict(model.encoder.state_dict())
    parameters = [*model.partial_encoder.parameters(), *model.placer.parameters()]
    trainer.run("completion", parameters, step, seconds, RATES[model.size] / 2)


def learn_images(trainer: Trainer, model: Model, shapes: np.ndarray, seconds: float) -> None:
    """Teach the image encoder to give a shape's embedding from its silhouette."""

    def step(rng: np.random.Generator, _: float) -> tuple[Tensor, Tensor]:
        batch = _draw(shapes, rng, rotate=False)
        views = np.stack([random_view(shape, rng) for shape in batch])
        return _loss(model.from_silhouettes(_tensor(views, model)), _tensor(batch, model), 0.3)

    trainer.run("images", model.image_encoder.parameters(), step, seconds, 1.5e-3)


def reconstruction(network: nn.Module, shapes: np.ndarray, *, rotate: bool, guided: bool = True) -> Step:
    """The training step of an autoencoder. The guide (see `_loss`) leads at first, then fades to nothing."""

    def step(rng: np.random.Generator, spent: float) -> tuple[Tensor, Tensor]:
        batch = _tensor(_draw(shapes, rng, rotate), network)
        guide = 0.1 * (1 - spent) + 10 * max(0, 1 - spent / 0.1)
        return _loss(network(batch), batch, guide if guided else 0)

    return step


def cut(shape: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The shape without this share of its points: those beyond a random plane, or those around a random point."""
    if rng.random() < 0.5:
        depth = shape @ rng.normal(size=3)
    else:
        depth = np.square(shape - shape[rng.integers(POINTS)]).sum(axis=1)
    return shape[np.argsort(depth)[int(share * POINTS) :]]


def _loss(outputs: Tensor, shapes: Tensor, guide: float) -> tuple[Tensor, Tensor]:
    """The Chamfer distance, plus `guide` times the squared distance between points of the same index.

    Under Chamfer alone, points crowd where they first land. The guide sends each leaf of the decoder's tree to the
    same leaf of the shape's k-d tree, which spreads them evenly and keeps siblings together.
    """
    distance = chamfer(outputs, shapes).mean()
    if guide == 0:
        return distance, distance
    return (distance + guide * 3 * nn.functional.mse_loss(outputs, shapes)) / (1 + guide), distance


def _draw(shapes: np.ndarray, rng: np.random.Generator, rotate: bool) -> np.ndarray:
    batch = shapes[rng.integers(len(shapes), size=BATCH)]
    return _turned(batch, rng) if rotate else batch


def _turned(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return tree_order(turn(shapes, rng.uniform(0, 2 * np.pi, len(shapes))))


def _tensor(array: np.ndarray, network: nn.Module) -> Tensor:
    return torch.from_numpy(array).to(next(network.parameters()))
