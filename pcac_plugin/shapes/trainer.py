"""An optimisation loop that runs to a time budget, shows its progress and survives interruption."""

from __future__ import annotations

import functools
import math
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
from pcac_plugin.shapes.muon import Muon

# Takes the share of the time that is spent. Gives the loss of a random batch, and the Chamfer distance in it.
Step = Callable[[float], tuple[Tensor, Tensor]]

_SAVE_EVERY_SECONDS = 30
_WARM_UP = 0.05  # the share of the time in which the learning rate rises
_WEIGHT_DECAY = 0.02  # keeps the weights, and so attention's logits, from growing through a long run
_LARGEST_GRADIENT = 1.0  # its norm; ordinary batches stay well below


@dataclass
class TaskHistory:
    """One task so far: the time spent, and the Chamfer distance at each step."""

    seconds: float = 0.0
    distances: list[float] = field(default_factory=list)


class Trainer:
    """Runs named tasks on a model. Given a checkpoint that exists, it carries on where that left off.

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
        self.histories: dict[str, TaskHistory] = {}
        self._moments: dict[str, Any] = {}  # the optimiser's state, by task
        if checkpoint is not None and checkpoint.exists():
            self._resume(checkpoint)

    def run(
        self,
        name: str,
        parameters: Iterable[nn.Parameter],
        step: Step,
        seconds: float,
        rate: float,
        *,
        muon: bool = False,
    ) -> None:
        """Train only these parameters, at a rate that rises to `rate` and falls to zero in `seconds`."""
        history = self.histories.setdefault(name, TaskHistory())
        self.model.requires_grad_(False).train()
        trained = [parameter.requires_grad_() for parameter in parameters]
        kind = Muon if muon else torch.optim.AdamW
        optimizer = kind(trained, rate, betas=(0.9, 0.95), weight_decay=_WEIGHT_DECAY, fused=True)
        if name in self._moments:
            optimizer.load_state_dict(self._moments[name])
        update = functools.partial(_update, optimizer, step, rate)
        layout = "{desc:<11} {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s{postfix}"
        with tqdm(desc=name, total=seconds, bar_format=layout, mininterval=1, disable=not self.progress) as bar:
            try:
                while history.seconds < seconds:
                    before = history.seconds
                    self._advance(history, update, before / seconds)
                    if history.seconds // _SAVE_EVERY_SECONDS > before // _SAVE_EVERY_SECONDS:
                        self._save(name, optimizer)
                    bar.set_postfix_str(f"Chamfer {np.mean(history.distances[-50:]):.5f}", refresh=False)
                    bar.update(min(history.seconds, seconds) - bar.n)
            except KeyboardInterrupt:
                self._save(name, optimizer)
                raise
        self.model.eval()

    def _advance(self, history: TaskHistory, update: Callable[[float], float], spent: float) -> None:
        start, first = self.clock(), not history.distances
        torch.manual_seed(int(np.random.SeedSequence([self.seed, len(history.distances)]).generate_state(1)[0]))
        distance = update(spent)
        if not math.isfinite(distance):
            raise ValueError(f"training diverged at step {len(history.distances)}")
        if not first:  # the first step may compile a kernel
            history.seconds += self.clock() - start
        history.distances.append(distance)

    def _save(self, name: str, optimizer: torch.optim.AdamW) -> None:
        if self.checkpoint is None:
            return
        state = {
            "recipe": self.recipe,
            "weights": self.model.state_dict(),
            "moments": {name: optimizer.state_dict()},
            "histories": {task: asdict(history) for task, history in self.histories.items()},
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
        self.histories = {task: TaskHistory(**history) for task, history in state["histories"].items()}


def _update(optimizer: torch.optim.AdamW, step: Step, rate: float, spent: float) -> float:
    """One step of the optimiser, which returns the batch's Chamfer distance."""
    [settings] = optimizer.param_groups
    settings["lr"] = rate * min(0.01 + spent / _WARM_UP, 1 - spent)
    optimizer.zero_grad()
    loss, distance = step(spent)
    loss.backward()
    nn.utils.clip_grad_norm_(settings["params"], _LARGEST_GRADIENT)
    optimizer.step()
    return distance.item()
