"""A trained model: the tree autoencoder, and two more encoders that share its decoder."""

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
from pcac_plugin.shapes.embedding import DEFAULT_MODEL, WIDTHS, model_hash
from pcac_plugin.shapes.files import FilePath
from pcac_plugin.shapes.silhouettes import SIDE
from pcac_plugin.shapes.tree import LAYOUTS, Decoder, Encoder

_METADATA_KEY = "pcac-shapes-1"
_GAIN = 3.0  # gives the coordinates of a shape about unit variance


class Model(nn.Module):
    """Maps shapes, partial shapes and silhouettes to embeddings, and embeddings to shapes, in batches."""

    center: Tensor
    axes: Tensor
    spread: Tensor

    def __init__(self, size: str = "small", width: int = 512) -> None:
        super().__init__()
        if size not in LAYOUTS or width not in WIDTHS:
            raise ValueError(f"size must be one of {tuple(LAYOUTS)} and width one of {WIDTHS}, not {size!r}, {width!r}")
        self.size, self.width = size, width
        self.hash = b""  # of the file that the model was loaded from
        self.encoder = Encoder(LAYOUTS[size], width)
        self.decoder = Decoder(LAYOUTS[size], width)
        self.partial_encoder = Encoder(LAYOUTS[size], width)
        self.placer = nn.Linear(width, 4)
        self.image_encoder = _image_encoder(width)
        self.register_buffer("center", torch.zeros(width))
        self.register_buffer("axes", torch.eye(width))
        self.register_buffer("spread", torch.ones(width))
        for parameter in self.placer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, shapes: Tensor) -> Tensor:
        return self.decoder(self.encoder(shapes * _GAIN))

    def encode(self, shapes: Tensor) -> Tensor:
        return (self.encoder(shapes * _GAIN) - self.center) @ self.axes / self.spread

    def decode(self, embeddings: Tensor) -> Tensor:
        return self.decoder((embeddings * self.spread) @ self.axes.T + self.center)

    def complete(self, parts: Tensor) -> Tensor:
        """The whole shapes, in the frames of their parts."""
        roots = self.partial_encoder(parts * _GAIN)
        shift, growth = (0.1 * self.placer(roots))[:, None].split([3, 1], dim=2)
        return self.decoder(roots) * (1 + growth) + shift

    def from_silhouettes(self, silhouettes: Tensor) -> Tensor:
        return self.decode(self.image_encoder(silhouettes[:, None]))

    @torch.no_grad()
    def calibrate(self, shapes: Tensor) -> None:
        """Express embeddings on the principal axes of these shapes, each divided by the root of its deviation.

        The decoder undoes it. Without it a few axes, the overall proportions, would decide every comparison.
        """
        roots = torch.cat([self.encoder(batch.to(self.center) * _GAIN).cpu() for batch in shapes.split(32)]).double()
        variances, axes = torch.linalg.eigh(roots.T.cov(correction=0))
        self.center.copy_(roots.mean(0))
        self.axes.copy_(axes.flip(1))
        self.spread.copy_(variances.flip(0).clamp(min=max(1e-4 * float(variances[-1]), 1e-8)) ** 0.25)

    def serialize(self) -> bytes:
        """A safetensors file of half-precision weights."""
        tensors = {name: tensor.cpu().half().contiguous() for name, tensor in self.state_dict().items()}
        return safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps({"size": self.size, "width": self.width})})


def load_model(path: FilePath | None = None) -> Model:
    """The model in a safetensors file, or the default one, on the GPU if there is one."""
    file = DEFAULT_MODEL if path is None else path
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
            model = Model(**json.loads(settings))
        model.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, RuntimeError, TypeError, ValueError) as error:
        raise CorruptError(f"{path}: not a sound shape model: {str(error).splitlines()[0]}") from error
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise CorruptError(f"{path}: some weights are not finite")
    model.hash = digest
    return model.to(best_device()).requires_grad_(False)


def _image_encoder(width: int) -> nn.Module:
    channels = (1, 16, 32, 64, 128)
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(channels):
        layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.GroupNorm(4, after), nn.ReLU()]
    features = channels[-1] * (SIDE // 16) ** 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, 256), nn.LeakyReLU(0.2), nn.Linear(256, width))
