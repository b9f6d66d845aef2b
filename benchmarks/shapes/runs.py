"""The training runs behind benchmarks.shapes.paper. Each is kept in a folder, and made only if it is not there."""

import time
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from benchmarks.shapes.measures import modelnet
from benchmarks.shapes.networks import FoldingNet, PointNet
from pcac_plugin.shapes import tasks
from pcac_plugin.shapes.model import Model
from pcac_plugin.shapes.trainer import Step, Trainer

SLIM = {"points": 128, "local": 32, "pooled": 128, "fold": 48}


class TrainingRuns:
    """Times are in seconds of one thread's processor time."""

    def __init__(self, data: Path, folder: Path) -> None:
        torch.set_num_threads(1)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.train = modelnet(data, test=False)

    def autoencoder(self, seconds: float, width: int, *, rotate: bool, guided: bool = True) -> Model:
        torch.manual_seed(0)
        model, examples = Model(width=width), tasks.Examples.of(self.train.shapes, rotate=rotate)
        step = tasks.reconstruction(model, examples, guided=guided)
        self._fit(f"tree-{width}-{rotate:d}-{guided:d}", model, step, seconds, tasks.LEARNING_RATES["small"])
        model.calibrate(examples.clouds)
        return model

    def folding_net(self, seconds: float, *, slim: bool) -> FoldingNet:
        torch.manual_seed(0)
        network = FoldingNet(**SLIM) if slim else FoldingNet()
        step = tasks.reconstruction(network, tasks.Examples.of(self.train.shapes), guided=False)
        self._fit(f"folding-{slim:d}", network, step, seconds, 3e-3 if slim else 1e-3)
        return network

    def point_net(self, seconds: float) -> PointNet:
        torch.manual_seed(0)
        network = PointNet(classes=self.train.labels.max() + 1)
        examples = tasks.Examples.of(self.train.shapes, kinds=self.train.labels, batch=32)

        def step(_spent: float) -> tuple[torch.Tensor, torch.Tensor]:
            clouds, labels = examples.draw()
            loss = nn.functional.cross_entropy(network(clouds[:, torch.randint(clouds.shape[1], (512,))]), labels)
            return loss, loss

        self._fit("pointnet", network, step, seconds, 5e-3)
        return network

    def _fit(self, name: str, network: nn.Module, step: Step, seconds: float, rate: float) -> None:
        path = self.folder / f"{name}-{seconds:g}.safetensors"
        if not path.exists():
            with torch.enable_grad():
                trainer = Trainer(network, clock=time.process_time, progress=True)
                trainer.run(name, network.parameters(), step, seconds, rate)
            safetensors.torch.save_file({key: value.contiguous() for key, value in network.state_dict().items()}, path)
        network.load_state_dict(safetensors.torch.load_file(path))
        network.requires_grad_(False)
