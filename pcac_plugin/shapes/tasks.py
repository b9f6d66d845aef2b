"""The three tasks that a model learns: to reconstruct a shape, to complete a part and to read a silhouette."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from pcac_plugin.shapes import batches
from pcac_plugin.shapes.attention import split_latents
from pcac_plugin.shapes.chamfer import chamfer, nearest_squares
from pcac_plugin.shapes.completer import NEW_POINTS, PART_POINTS, Completer
from pcac_plugin.shapes.model import Model
from pcac_plugin.shapes.sampling import POINTS
from pcac_plugin.shapes.silhouettes import random_silhouettes
from pcac_plugin.shapes.trainer import Step, Trainer

BATCH = 16
LEARNING_RATES = {"small": 3e-3, "paper": 2e-4, "attention": 1.5e-3}

_IMAGE_LEARNING_RATE = 1.5e-3
_COMPLETER_LEARNING_RATE = 4e-3
_STRAY_WEIGHT = 0.4  # of the distances from new points to the surface; about their share of a completed cloud
_PLAIN_WEIGHT = 3.0  # of the distances that are not squared, which then lead
_ERROR_WEIGHT = 2.0  # of the squared mistakes in the expected errors; enough to learn them, and little more
_STRETCH = 0.12  # by which the two copies of a shape may differ from it along each axis, and still count as alike
_TEMPERATURE = 0.1  # of the contrastive loss; the usual value
_CONTRAST_WEIGHT = 0.01  # small, so that the kind vector takes little of the encoder from the geometry
_CONTRAST_BATCH = 8  # small, so that a run of minutes has many steps
_CALIBRATION_SHAPES = 2048


@dataclass(frozen=True)
class Examples:
    """What to train on, held by the model's device, and how batches are drawn from it."""

    clouds: Tensor  # (N, 2048 or more, 3)
    kinds: Tensor  # (N,) numbers that are equal for clouds of one kind
    batch: int
    rotate: bool  # whether to turn each about z at random

    @classmethod
    def of(
        cls,
        clouds: np.ndarray,
        device: torch.device | str = "cpu",
        kinds: Sequence[str] | None = None,
        *,
        batch: int = BATCH,
        rotate: bool = False,
    ) -> Examples:
        """Without names for their kinds, each cloud is one of a kind."""
        numbers = np.arange(len(clouds)) if kinds is None else np.unique(kinds, return_inverse=True)[1]
        return cls(torch.from_numpy(clouds).to(device), torch.from_numpy(numbers).to(device), batch, rotate)

    def draw(self, copies: int = 1) -> tuple[Tensor, Tensor]:
        """A batch of clouds and their kinds. Several copies of the same choice of clouds follow each other."""
        chosen = torch.randint(len(self.clouds), (self.batch // copies,), device=self.clouds.device).repeat(copies)
        clouds = self.clouds[chosen].float()
        if self.rotate:
            clouds = batches.turned(clouds, batches.uniform(0, 2 * torch.pi, clouds))
        return clouds, self.kinds[chosen]

    def draw_shapes(self) -> Tensor:
        return _shapes_of(self.draw()[0])


def learn_shapes(trainer: Trainer, model: Model, examples: Examples, seconds: float) -> None:
    """Train the autoencoder, and calibrate its embeddings."""
    if model.size == "attention":
        step = reconstruction_and_contrast(model, replace(examples, batch=_CONTRAST_BATCH))
    else:
        step = reconstruction(model, examples)
    parameters = [*model.encoder.parameters(), *model.decoder.parameters()]
    trainer.run("shapes", parameters, step, seconds, LEARNING_RATES[model.size])
    torch.manual_seed(trainer.seed)
    count = min(4 * len(examples.clouds), _CALIBRATION_SHAPES)
    model.calibrate(torch.cat([examples.draw_shapes() for _ in range(0, count, examples.batch)]))


def learn_completion(trainer: Trainer, model: Model, examples: Examples, seconds: float) -> None:
    """Train the completer. A tree model has none: a copy of its encoder learns the whole shape's latent vector."""
    if model.size == "attention":
        step = _completion(model.completer, examples)
        trainer.run("completion", model.completer.parameters(), step, seconds, _COMPLETER_LEARNING_RATE, muon=True)
        return

    def tree_step(spent: float) -> tuple[Tensor, Tensor]:
        clouds = examples.draw()[0]
        parts, centers, radii = batches.in_unit_ball(batches.random_cut(clouds, POINTS, 1).parts)
        wholes = batches.in_tilted_order(batches.sampled(clouds))
        return _loss(model.complete(parts)[..., :3] * radii + centers, wholes, _guide(spent))

    if "completion" not in trainer.histories:
        model.partial_encoder.load_state_dict(model.encoder.state_dict())
    parameters = [*model.partial_encoder.parameters(), *model.placer.parameters()]
    trainer.run("completion", parameters, tree_step, seconds, LEARNING_RATES[model.size] / 2)


def learn_images(trainer: Trainer, model: Model, examples: Examples, seconds: float) -> None:
    """Teach the image encoder to give a shape's embedding from its silhouette."""

    def step(spent: float) -> tuple[Tensor, Tensor]:
        shapes = examples.draw_shapes()
        # A silhouette leaves much open, so a guide stays to the end: a plausible whole beats a haze over all guesses.
        return _loss(model.from_silhouettes(random_silhouettes(shapes)), shapes, _guide(spent) + 0.3)

    trainer.run("images", model.image_encoder.parameters(), step, seconds, _IMAGE_LEARNING_RATE)


def reconstruction(network: nn.Module, examples: Examples, *, guided: bool = True) -> Step:
    """The training step of any autoencoder."""

    def step(spent: float) -> tuple[Tensor, Tensor]:
        shapes = examples.draw_shapes()
        return _loss(network(shapes), shapes, _guide(spent) if guided else None)

    return step


def reconstruction_and_contrast(model: Model, examples: Examples) -> Step:
    """The training step of an autoencoder with kind vectors. The batch has two stretched copies of each cloud."""

    def step(spent: float) -> tuple[Tensor, Tensor]:
        clouds, kinds = examples.draw(copies=2)
        shapes = _shapes_of(_stretched(clouds))
        latents = model.latents(shapes)
        loss, distance = _loss(model.decoder(latents), shapes, _guide(spent))
        return loss + _CONTRAST_WEIGHT * contrastive_loss(split_latents(latents)[1], kinds), distance

    return step


def contrastive_loss(vectors: Tensor, kinds: Tensor) -> Tensor:
    """Low if each vector is most like its twin in the other half of the batch, and next like those of its kind."""
    itself = torch.eye(len(kinds), device=kinds.device)
    twins, same_kind = itself.roll(len(kinds) // 2, 0), (kinds[:, None] == kinds) * (1 - itself)
    wanted = (twins + same_kind / same_kind.sum(1, keepdim=True)) / 2
    logits = vectors @ vectors.T / _TEMPERATURE - 1e4 * itself
    return nn.functional.cross_entropy(logits, wanted)


def _loss(outputs: Tensor, shapes: Tensor, guide: float | None) -> tuple[Tensor, Tensor]:
    """The loss of a batch, and its mean Chamfer distance.

    Under Chamfer alone, points crowd where they first land. So `guide` times the squared distance between points of
    the same index is added: it sends each leaf of the decoder's tree to the same leaf of the shape's k-d tree. The
    square root keeps a slender shape, whose distances are all small, from counting for less than a bulky one.
    """
    errors = distances = chamfer(outputs, shapes)
    if guide is not None:
        errors = (distances + guide * (outputs - shapes).square().sum(2).mean(1)) / (1 + guide)
    return errors.sqrt().mean(), distances.mean()


def _completion(completer: Completer, examples: Examples) -> Step:
    def step(spent: float) -> tuple[Tensor, Tensor]:
        clouds = _stretched(examples.draw()[0])
        cut = batches.random_cut(clouds, PART_POINTS, NEW_POINTS)
        parts, centers, radii = batches.in_unit_ball(cut.parts)
        points, errors = (completer(batches.in_tilted_order(parts)) * radii).split([3, 1], dim=2)
        return _completion_loss(points + centers, errors[..., 0], cut, batches.sampled(clouds), _guide(spent))

    return step


def _completion_loss(
    points: Tensor, errors: Tensor, cut: batches.Cut, wholes: Tensor, guide: float
) -> tuple[Tensor, Tensor]:
    """As `_loss`, for new points that must cover what is missing, but may lie anywhere on the whole shape.

    Squared distances alone are least for a haze over all the possible answers. So plain distances count too.
    """
    strays, gaps = nearest_squares(points, wholes)[0], nearest_squares(cut.missing, points)[0]
    stray_lengths, gap_lengths = ((squares + 1e-6).sqrt() for squares in (strays, gaps))
    distances = _STRAY_WEIGHT * strays.mean(1) + cut.shares * gaps.mean(1)
    plain = _STRAY_WEIGHT * stray_lengths.mean(1) + cut.shares * gap_lengths.mean(1)
    guided = cut.shares * (points - batches.in_tilted_order(cut.missing)).square().sum(2).mean(1)
    loss = ((distances + guide * guided) / (1 + guide)).sqrt() + _PLAIN_WEIGHT * plain / (1 + guide)
    return loss.mean() + _ERROR_WEIGHT * (errors - stray_lengths.detach()).square().mean(), distances.mean()


def _guide(spent: float) -> float:
    """The guide's weight when this share of the time is spent. It leads for the first tenth, then fades to nothing."""
    return 0.1 * (1 - spent) + 10 * max(1 - spent / 0.1, 0) ** 2


def _shapes_of(clouds: Tensor) -> Tensor:
    return batches.in_tilted_order(batches.in_unit_ball(batches.sampled(clouds))[0])


def _stretched(clouds: Tensor) -> Tensor:
    return clouds * batches.uniform(1 - _STRETCH, 1 + _STRETCH, clouds, 1, 3)
