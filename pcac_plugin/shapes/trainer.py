"""An optimisation loop that runs to a time budget, shows its progress and survives interruption."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from pcac_plugin.model.errors import CorruptError
from pcac_plugin.runtime.atomic import replacing

# Takes the step's random numbers and the share of the budget spent. Gives the loss and the Chamfer distance in it.
Step = Callable[[np.random.Generator, float], tuple[Tensor, Tensor]]

_SAVE_EVERY_SECONDS = 30
_WARM_UP = 0.05


@dataclass
class History:
    """One stage so far: the time spent, and the Chamfer distance at each step."""

    seconds: float = 0.0
    distances: list[float] = field(default_factory=list)


class Trainer:
    """Runs named stages on a model. Given a checkpoint that exists, it carries on where that left off.

    `recipe` describes the data and settings; a checkpoint of another recipe is refused.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        seed: int = 0,
        checkpoint: Path | None = None,
        recipe: str = "",
        clock: Callable[[], float] = time.monotonic,
        progress: bool = False,
    ) -> None:
        self.model, self.seed, self.clock, self.progress = model, seed, clock, progress
        self.checkpoint, self.recipe = checkpoint, recipe
        self.histories: dict[str, History] = {}
        self._moments: dict[str, Any] = {}  # the optimiser's state, by stage
        if checkpoint is not None and checkpoint.exists():
            self._resume(checkpoint)

    def run(self, name: str, parameters: Iterable[nn.Parameter], step: Step, seconds: float, rate: float) -> None:
        """Train only these parameters with Adam, at a rate that rises to `rate` and falls to zero in `seconds`."""
        history = self.histories.setdefault(name, History())
        self.model.requires_grad_(False)
        trained = [parameter.requires_grad_() for parameter in parameters]
        optimizer = torch.optim.Adam(trained, rate, betas=(0.9, 0.95), fused=True)
        if name in self._moments:
            optimizer.load_state_dict(self._moments[name])
        layout = "{desc:<11} {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s{postfix}"
        with tqdm(desc=name, total=seconds, bar_format=layout, mininterval=1, disable=not self.progress) as bar:
            try:
                while history.seconds < seconds:
                    before = history.seconds
                    self._advance(history, optimizer, step, before / seconds, rate)
                    if history.seconds // _SAVE_EVERY_SECONDS > before // _SAVE_EVERY_SECONDS:
                        self._save(name, optimizer)
                    bar.set_postfix_str(f"Chamfer {np.mean(history.distances[-50:]):.5f}", refresh=False)
                    bar.update(min(history.seconds, seconds) - bar.n)
            except KeyboardInterrupt:
                self._save(name, optimizer)
                raise

    def _advance(self, history: History, optimizer: torch.optim.Adam, step: Step, spent: float, rate: float) -> None:
        start = self.clock()
        optimizer.param_groups[0]["lr"] = rate * min(0.01 + spent / _WARM_UP, 1 - spent)
        loss, distance = step(np.random.default_rng([self.seed, len(history.distances)]), spent)
        if not loss.isfinite():
            raise ValueError(f"training diverged at step {len(history.distances)}")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if history.distances:  # the first step may compile a kernel
            history.seconds += self.clock() - start
        history.distances.append(distance.item())

    def _save(self, name: str, optimizer: torch.optim.Adam) -> None:
        if self.checkpoint is None:
            return
        state = {
            "recipe": self.recipe,
            "weights": self.model.state_dict(),
            "moments": {name: optimizer.state_dict()},
            "histories": {stage: asdict(history) for stage, history in self.histories.items()},
        }
        with replacing(self.checkpoint) as file:
            torch.save(state, file)

    def _resume(self, checkpoint: Path) -> None:
        try:
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
            recipe = state["recipe"]
        except Exception as error:  # PyTorch's reader raises whatever a bad file provokes
            raise CorruptError(f"{checkpoint}: not a sound checkpoint; delete it to start afresh") from error
        if recipe != self.recipe:
            raise ValueError(f"{checkpoint} is from another run ({recipe}); repeat that run, or delete the file")
        self.model.load_state_dict(state["weights"])
        self._moments = state["moments"]
        self.histories = {stage: History(**history) for stage, history in state["histories"].items()}
