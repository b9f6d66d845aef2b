"""A trained model: an autoencoder, and the networks that complete parts and read silhouettes."""

from __future__ import annotations

import functools
import itertools
import json
import os

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from pcac_plugin.model.errors import CorruptError, UnsupportedError
from pcac_plugin.runtime.properties import cached_property
from pcac_plugin.shapes.attention import AttentionDecoder, AttentionEncoder, kind_width, split_latents
from pcac_plugin.shapes.batches import in_tilted_order
from pcac_plugin.shapes.completer import Completer
from pcac_plugin.shapes.descriptors import Descriptor
from pcac_plugin.shapes.embedding import WIDTHS
from pcac_plugin.shapes.exemplars import EXEMPLAR_POINTS, ShapeFitter
from pcac_plugin.shapes.files import FilePath
from pcac_plugin.shapes.sampling import INPUT_GAIN
from pcac_plugin.shapes.silhouettes import SIDE
from pcac_plugin.shapes.tree import TREE_SIZES, TreeDecoder, TreeEncoder
from pcac_plugin.shapes.weights import model_hash, weights_path

SIZES = (*TREE_SIZES, "attention")

_METADATA_KEY = "pcac-shapes-1"
_TREE_ERROR = 0.08  # of the radius: how far from the surface a point that a tree model adds may be expected to lie


class Model(nn.Module):
    """Maps shapes, partial shapes and silhouettes to embeddings, and embeddings to shapes, in batches.

    The encoder gives the decoder a latent vector. An embedding's vector is that, expressed on the axes of `calibrate`.
    """

    center: Tensor
    axes: Tensor
    spread: Tensor
    exemplars: Tensor  # (N, points, 3) bytes; only an attention model has them

    def __init__(self, size: str = "small", width: int = 512, *, tilted: bool = True, exemplars: int = 0) -> None:
        super().__init__()
        if size not in SIZES or width not in WIDTHS:
            raise ValueError(f"size must be one of {SIZES} and width one of {WIDTHS}, not {size!r}, {width!r}")
        self.size, self.width = size, width
        self.tilted = tilted  # whether it wants points in tilted order; release 1.0's models take them as they come
        self.hash = b""  # of the file that the model was loaded from
        self.encoder = AttentionEncoder(width) if size == "attention" else TreeEncoder(TREE_SIZES[size], width)
        self.decoder = AttentionDecoder(width) if size == "attention" else TreeDecoder(TREE_SIZES[size], width)
        if size == "attention":
            self.completer = Completer()
            self.register_buffer("exemplars", torch.zeros(exemplars, EXEMPLAR_POINTS, 3, dtype=torch.uint8))
        else:
            self.partial_encoder = TreeEncoder(TREE_SIZES[size], width)
            self.placer = nn.Linear(width, 4)
            self.image_encoder = _image_encoder(width)
            for parameter in self.placer.parameters():
                nn.init.zeros_(parameter)
        self.descriptor = Descriptor(kind_width(width)) if size == "attention" else None
        self.register_buffer("center", torch.zeros(width))
        self.register_buffer("axes", torch.eye(width))
        self.register_buffer("spread", torch.ones(width))

    def forward(self, shapes: Tensor) -> Tensor:
        return self.decoder(self.latents(shapes))

    def latents(self, shapes: Tensor) -> Tensor:
        """Of shapes whose points are already in the order that the model wants."""
        return self.encoder(shapes * INPUT_GAIN)

    def encode(self, shapes: Tensor) -> Tensor:
        latents = self._with_descriptors(self.latents(self._ordered(shapes)), shapes)
        return (latents - self.center) @ self.axes / self.spread

    def decode(self, vectors: Tensor) -> Tensor:
        return self.decoder((vectors * self.spread) @ self.axes.T + self.center)

    def complete(self, parts: Tensor) -> Tensor:
        """(batch, points, 4): new points in the frames of the parts, and the error to expect of each."""
        if self.size == "attention":
            return self.completer.complete(parts)
        latents = self.partial_encoder(self._ordered(parts) * INPUT_GAIN)
        shift, growth = (0.1 * self.placer(latents))[:, None].split([3, 1], dim=2)
        return nn.functional.pad(self.decoder(latents) * (1 + growth) + shift, (0, 1), value=_TREE_ERROR)

    @cached_property
    def fitter(self) -> ShapeFitter | None:
        """What makes a surface of the completer's points."""
        return ShapeFitter(self.exemplars.cpu().numpy()) if len(getattr(self, "exemplars", ())) else None

    def from_silhouettes(self, silhouettes: Tensor) -> Tensor:
        """The shapes that a tree model guesses. An attention model has no image encoder."""
        return self.decode(self.image_encoder(silhouettes[:, None]))

    @torch.no_grad()
    def calibrate(self, shapes: Tensor) -> None:
        """Express embeddings on the principal axes of these shapes, each divided by the root of its deviation.

        `decode` undoes it. Without it a few axes, the overall proportions, would decide every comparison.
        """
        latents = torch.cat([self.latents(self._ordered(batch)) for batch in shapes.split(32)])
        if self.descriptor is not None:
            self.descriptor.fit(shapes, split_latents(latents)[1])
        latents = torch.cat([*map(self._with_descriptors, latents.split(32), shapes.split(32))]).cpu().double()
        variances, axes = torch.linalg.eigh(latents.T.cov(correction=0))
        self.center.copy_(latents.mean(0))
        self.axes.copy_(axes.flip(1))
        self.spread.copy_(variances.flip(0).clamp(min=max(1e-4 * float(variances[-1]), 1e-8)) ** 0.25)

    def serialize(self) -> bytes:
        """A safetensors file of half-precision weights."""
        halved = {name: each.half() if each.is_floating_point() else each for name, each in self.state_dict().items()}
        tensors = {name: tensor.cpu().contiguous() for name, tensor in halved.items()}
        settings = {"size": self.size, "width": self.width, "tilted": self.tilted}
        settings |= {"exemplars": len(self.exemplars)} if self.size == "attention" else {}
        return safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(settings)})

    def _ordered(self, shapes: Tensor) -> Tensor:
        return in_tilted_order(shapes) if self.tilted else shapes

    def _with_descriptors(self, latents: Tensor, shapes: Tensor) -> Tensor:
        """The latent vectors with descriptors, if the model has them, in place of their kind vectors."""
        if self.descriptor is None:
            return latents
        geometry, kinds = split_latents(latents)
        return torch.cat([geometry, self.descriptor(shapes, kinds)], dim=1)


def load_model(path: FilePath | None = None) -> Model:
    """The model that `weights_path` finds, on the GPU if there is one."""
    file = weights_path(path)
    status = os.stat(file)
    return _load(os.path.abspath(file), (status.st_ino, status.st_mtime_ns, status.st_size))


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@functools.lru_cache(maxsize=2)
def _load(path: str, _version: tuple[int, ...]) -> Model:
    digest = model_hash(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            settings = (file.metadata() or {}).get(_METADATA_KEY)
        if settings is None:
            raise UnsupportedError(f"{path}: these weights were not written by `pcac shapes train`")
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
            model = Model(**{"tilted": False} | json.loads(settings))
        model.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, RuntimeError, TypeError, ValueError) as error:
        raise CorruptError(f"{path}: not a sound shape model: {str(error).splitlines()[0]}") from error
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise CorruptError(f"{path}: some weights are not finite")
    model.hash = digest
    return model.to(best_device()).requires_grad_(False).eval()


def _image_encoder(width: int) -> nn.Module:
    channels = (1, 16, 32, 64, 128)
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(channels):
        layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.GroupNorm(4, after), nn.ReLU()]
    features = channels[-1] * (SIDE // 16) ** 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, 256), nn.LeakyReLU(0.2), nn.Linear(256, width))
