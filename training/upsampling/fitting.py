"""Fit the network to the errors that lossy geometry is scored by."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from training.upsampling.examples import FAR, NEAR, Example
from training.upsampling.network import Upsampler

_RATE = 0.012
_ENTROPY_WEIGHT = 0.3  # beside the distances, which alone would leave the scores of hopeless voxels untrained
_SHARPNESS = 3.0  # of the soft choice of voxels, which stands in for the decoder's hard one
_WARM_UP_STEPS, _REPORT_STEPS = 100, 500


def train(examples: Iterable[Example], progress: Iterable[float], device: str) -> dict[str, np.ndarray]:
    """The arrays of the model, after one example for each value of `progress`, which runs from 0 to 1."""
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    network = Upsampler().to(device)
    optimizer, errors = StackedMuon(network), []
    for step, (done, example) in enumerate(zip(progress, examples, strict=False), 1):
        entropy, error = losses(network(example), example)
        # Logarithms weigh all steps alike, as decibels do. The floors keep an easy scene from ruling.
        (_ENTROPY_WEIGHT * (entropy + 0.1).log() + (error + 0.05).log()).backward()
        optimizer.step(_RATE * min(step / _WARM_UP_STEPS, 1 - done))
        errors.append(error.detach())
        if step % _REPORT_STEPS == 0:
            print(f"step {step}: typical error {torch.stack(errors).log().mean().exp():.4f}", flush=True)
            errors.clear()
    return network.export()


def losses(scores: Tensor, example: Example) -> tuple[Tensor, Tensor]:
    """The cross-entropy, and the expected error both ways if as many voxels are chosen as there were.

    A wrong voxel is charged its distance and not the square. The square would reward a sieve where the depth is unsure.
    """
    count = example.around_truth.shape[1]
    truth = (example.squared_distances == 0).float()
    entropy = nn.functional.binary_cross_entropy_with_logits(scores, truth, reduction="sum") / count
    odds = _SHARPNESS * (scores - scores.detach().topk(count, sorted=False).values.min())
    undecided = (odds.sigmoid() * (-odds).sigmoid()).detach()
    odds = odds - (undecided * (odds - odds.detach())).sum() / undecided.sum()  # the threshold moves with the scores
    chances = odds.sigmoid()
    to_truth = (chances * example.squared_distances.sqrt()).sum() / chances.sum()
    log_empty = scores.new_zeros(example.size).index_copy_(0, example.candidates, nn.functional.logsigmoid(-odds))
    around = log_empty.index_select(0, example.around_truth.ravel()).view(len(NEAR), -1)
    none_within = (example.within @ around).exp().mean(1)
    from_truth = none_within[:3].sum() + (FAR - 3) * none_within[3]
    return entropy, (to_truth + from_truth) / 2


class StackedMuon:
    """Muon for stacks of matrices, which PyTorch's own does not take, and Adam for the rest."""

    def __init__(self, network: Upsampler) -> None:
        stacks = network.stem, network.blocks, network.head
        self.matrices = [matrices for stack in stacks for matrices in (stack.first, stack.second)]
        self.momenta = [torch.zeros_like(matrices) for matrices in self.matrices]
        others = [biases for stack in stacks for biases in (stack.first_bias, stack.second_bias)]
        self.adam, self.network = torch.optim.Adam(others, fused=True), network

    @torch.no_grad()
    def step(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        for matrices, momentum in zip(self.matrices, self.momenta, strict=True):
            change = matrices.grad.lerp(momentum.lerp_(matrices.grad, 0.05), 0.95)
            change = (change / (change.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
            for _ in range(5):  # Newton-Schulz steps towards the nearest orthogonal matrix
                gram = change @ change.mT
                change = change.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), change, beta=3.4445)
            matrices.mul_(1 - 0.05 * rate).sub_(change, alpha=rate)
        self.adam.param_groups[0]["lr"] = rate / 5
        self.adam.step()
        self.network.zero_grad()
