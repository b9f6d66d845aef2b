"""The encoder's tries at one stream. A decoder never needs this."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.multiscale import hierarchy, targets
from pcac_plugin.coders.multiscale.coder import Aim, CodedLevel, LevelCoder
from pcac_plugin.coders.multiscale.model import MultiscaleModel
from pcac_plugin.coders.multiscale.seams import Seams, blurred, code_seams, masses
from pcac_plugin.coders.multiscale.yuv import to_steps
from pcac_plugin.numerics.entropy import range_coder
from pcac_plugin.numerics.networks.samples import NO_SAMPLES, TrainingSamples

_MOST_BYTES_A_POINT = 48  # three coefficients with the longest escapes
_BIT_COST = 0.112  # the squared error, in steps, that the encoder gives for one bit

# Colours that this coder made lie on its quantiser's lattice. With bits almost free, the trellis finds them again.
_RECODING_BIT_COST = 0.015
_RECODING_TRIES = 3
_LEAST_FRESH_ERROR = 0.11  # for each bit, at a low rate: scans leave more, and colours coded before leave less
_MOST_ERROR_LEFT, _MOST_GROWTH = 0.7, 1.35  # a try that does no better than this has not found the lattice
_NO_SEAMS = Seams()


class Try(NamedTuple):
    data: bytes
    levels: list[CodedLevel]  # from the finest
    error: float  # the sum of the squares, in steps


class Encoder:
    """Tries at coding one cloud's colours."""

    def __init__(
        self, placed: np.ndarray, rgb: np.ndarray, q: float, model: MultiscaleModel, seams: Seams = _NO_SEAMS
    ) -> None:
        """`placed` is the points as (3, N) float32, in units of their spacing."""
        self.q, self.model, self.seams = q, model, seams
        self.levels = hierarchy.build(placed, masses(placed, seams), model.settings.passes)
        self.colors = to_steps(blurred(rgb, placed, seams), q)
        self.true_means = targets.means(self.levels, self.colors)

    def best_try(self, rehearse: bool) -> Try:
        """To `rehearse` is to learn from a first try."""
        first = self.attempt(self.true_means)
        if self._looks_recoded(first) and (recoded := self._recoded(first)):
            return recoded
        if rehearse and len(self.levels) > 1:
            return self.attempt(targets.corrected_means(self.levels, self.true_means, first.levels))
        return first

    def attempt(self, aims: list[Aim], bit_cost: float = _BIT_COST, samples: TrainingSamples = NO_SAMPLES) -> Try:
        count = len(self.colors)
        writer = range_coder.writer(_MOST_BYTES_A_POINT * count)
        if self.model.settings.has_seams:
            code_seams(writer, self.seams)
        coded = LevelCoder(writer, self.q, self.model, samples, bit_cost).code(self.levels, count, aims)
        return Try(range_coder.finish(writer), coded, targets.squared_error(self.colors, coded[0].finer_parents))

    def _looks_recoded(self, first: Try) -> bool:
        bits = 8 * len(first.data)
        return first.error * (1 + bits / len(self.colors)) < _LEAST_FRESH_ERROR * bits

    def _recoded(self, first: Try) -> Try | None:
        """The colours as they were coded before, or nearly, if they can be found."""
        best, most_bytes = first, _MOST_GROWTH * len(first.data)
        for _ in range(_RECODING_TRIES):
            aims = targets.means(self.levels, self.colors, [level.corrections for level in best.levels])
            again = self.attempt(aims, _RECODING_BIT_COST)
            if again.error > min(best.error, _MOST_ERROR_LEFT * first.error) or len(again.data) > most_bytes:
                break
            best = again
        return None if best is first else best
