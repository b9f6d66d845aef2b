"""Find the value of one setting, such as q, at which a costly measurement meets its target."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from pcac_plugin.coders.lossy_color.settings import short_value

MOST_TRIALS = 32
_NUDGES = [1.005 ** ((step + 1) // 2 * (-1) ** step) for step in range(2 * MOST_TRIALS)]
_LONGEST_STRIDE = math.log(8)


class Goal(NamedTuple):
    """A miss to bring near zero. It falls as the setting grows, roughly in a line with the setting's logarithm."""

    tolerance: float
    usual_slope: float
    limits: tuple[float, float]  # of the setting


class SecantSearch:
    """Secant steps in the logarithm of the setting."""

    def __init__(self, goal: Goal, slope: float | None = None) -> None:
        self.misses: dict[float, float] = {}  # of each value tried, in order
        self.slope, self._goal = slope or goal.usual_slope, goal

    def run(self, miss_at: Callable[[float], float], value: float, most_trials: int = MOST_TRIALS) -> SecantSearch:
        """Try values from this one on, until one is within the tolerance or there is no new one to try."""
        while value not in self.misses and len(self.misses) < most_trials:
            self.misses[value] = miss = miss_at(value)
            if len(self.misses) > 1:
                self.slope = self._secant(-2)
            if abs(miss) <= self._goal.tolerance:
                break
            value = self.next_value()
        return self

    def overall_slope(self) -> float:
        """From the first trial to the last, which is steadier than `slope` where the miss is ragged."""
        return self._secant(0) if len(self.misses) > 1 else self.slope

    def _secant(self, earlier: int) -> float:
        """From an earlier trial to the last, kept within a factor of eight of the usual slope."""
        trials, usual = list(self.misses.items()), self._goal.usual_slope
        (before, miss_before), (last, miss) = trials[earlier], trials[-1]
        return min(max((miss - miss_before) / math.log(last / before), 8 * usual), usual / 8)

    def next_value(self) -> float:
        """A step from the last trial, or else a new value near the middle of what the trials leave open.

        On a small cloud the miss is ragged, so a value just outside that gap may still hit.
        """
        last, last_miss = list(self.misses.items())[-1]
        stride = min(max(-last_miss / self.slope, -_LONGEST_STRIDE), _LONGEST_STRIDE)
        value = short_value(last * math.exp(stride), self._goal.limits)
        too_fine = max((tried for tried, miss in self.misses.items() if miss > 0), default=None)
        too_coarse = min((tried for tried, miss in self.misses.items() if miss < 0), default=None)
        if not (too_fine and too_coarse and last_miss) or too_fine < value < too_coarse:
            return value
        nearby = (short_value(math.sqrt(too_fine * too_coarse) * nudge, self._goal.limits) for nudge in _NUDGES)
        return next((each for each in nearby if each not in self.misses), value)
