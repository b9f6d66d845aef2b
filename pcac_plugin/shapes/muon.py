"""The Muon optimiser (Jordan et al., 2024), with which a small transformer learns in fewer steps than with AdamW."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_STEP_SIZE = 0.2  # the root mean square of a usual step of AdamW, so that one learning rate serves both
_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 5  # the authors' Newton-Schulz iteration


class Muon(torch.optim.AdamW):
    """Moves each hidden layer's matrix equally far in all the directions of its gradient. AdamW moves the rest."""

    least_side = 64  # of a hidden layer's matrix; those at a network's two ends are narrower

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.ndim == 2 and min(weights.shape) >= self.least_side:
                    self._move(weights, group["lr"], group["weight_decay"])
        return super().step(closure)

    def _move(self, weights: Tensor, rate: float, decay: float) -> None:
        gradient, weights.grad = weights.grad, None  # so that AdamW passes over it
        assert gradient is not None
        state = self.state[weights]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(gradient))  # AdamW loads none without a step
        direction = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
        weights -= rate * (decay * weights + _STEP_SIZE * max(weights.shape) ** 0.5 * orthogonalized(direction))


def orthogonalized(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    matrix, (a, b, c) = matrix / (matrix.norm() + 1e-12), _POLYNOMIAL
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
