"""The training runs behind benchmarks.shapes. Each is kept in a folder, and made only if it is not there."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from benchmarks.shapes_networks import FoldingNet, PointNet
from pcac_plugin.shapes import stages
from pcac_plugin.shapes.model import Model, load_model
from pcac_plugin.shapes.sampling import POINTS, to_shape
from pcac_plugin.shapes.trainer import Trainer
from pcac_plugin.shapes.training import SHARES, train

SLIM = {"points": 128, "local": 32, "pooled": 128, "fold": 48}


@dataclass
class Split:
    shapes: np.ndarray
    labels: np.ndarray


class Runs:
    """Times are in seconds of one thread's processor time."""

    def __init__(self, archive: Path, folder: Path) -> None:
        torch.set_num_threads(1)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        with np.load(archive) as arrays:
            shapes = np.stack([to_shape(points)[0] for points in arrays["points"]])
            labels, is_test = arrays["labels"], arrays["is_test"]
        self.train, self.test = (Split(shapes[chosen], labels[chosen]) for chosen in (~is_test, is_test))

    def whole_model(self, seconds: float) -> Model:
        """What `pcac shapes train` makes, when its autoencoder gets this long."""
        path = self.folder / f"model-{seconds:g}.safetensors"
        if not path.exists():
            train(self.train.shapes, path, minutes=seconds / 60 / SHARES["shapes"], clock=time.process_time)
        return load_model(path)

    def autoencoder(self, seconds: float, width: int, *, rotate: bool, guided: bool = True) -> Model:
        torch.manual_seed(0)
        model = Model(width=width)
        step = stages.reconstruction(model, self.train.shapes, rotate=rotate, guided=guided)
        self._fit(f"tree-{width}-{rotate:d}-{guided:d}", model, step, seconds, stages.RATES["small"])
        model.calibrate(torch.from_numpy(self.train.shapes))
        return model

    def folding_net(self, seconds: float, *, slim: bool) -> FoldingNet:
        torch.manual_seed(0)
        network = FoldingNet(**SLIM) if slim else FoldingNet()
        step = stages.reconstruction(network, self.train.shapes, rotate=False, guided=False)
        self._fit(f"folding-{slim:d}", network, step, seconds, 3e-3 if slim else 1e-3)
        return network

    def point_net(self, seconds: float) -> PointNet:
        torch.manual_seed(0)
        network = PointNet(classes=self.train.labels.max() + 1)

        def step(rng: np.random.Generator, _: float) -> tuple[torch.Tensor, torch.Tensor]:
            chosen = rng.integers(len(self.train.shapes), size=32)
            scores = network(torch.from_numpy(self.train.shapes[chosen][:, rng.integers(POINTS, size=512)]))
            loss = nn.functional.cross_entropy(scores, torch.from_numpy(self.train.labels[chosen]))
            return loss, loss

        self._fit("pointnet", network, step, seconds, 5e-3)
        return network

    def _fit(self, name: str, network: nn.Module, step: stages.Step, seconds: float, rate: float) -> None:
        path = self.folder / f"{name}-{seconds:g}.safetensors"
        if not path.exists():
            with torch.enable_grad():
                trainer = Trainer(network, clock=time.process_time, progress=True)
                trainer.run(name, network.parameters(), step, seconds, rate)
            safetensors.torch.save_file({key: value.contiguous() for key, value in network.state_dict().items()}, path)
        network.load_state_dict(safetensors.torch.load_file(path))
        network.requires_grad_(False)
