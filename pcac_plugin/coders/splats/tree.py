"""Positions: a tree halves space until each splat has a cell, and each is then placed in it as finely as it needs.

A far floater thus costs only its own bits, and a sparse background is not held to the foreground's precision.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.splats.residuals import code_decision, new_chances
from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_bits, code_interval, is_writing, peek
from pcac_plugin.numerics.jit import inline, inner, kernel

_CLASSES = 12  # of a node's count: 2, 3, 4 to 5, 6 to 9 and so on
_SHARES = 8  # a large node's split is modelled to this many parts
_CHOICE_BITS = 10
_MOST_PLACES = float(1 << 50)


class Cells(NamedTuple):
    """A box for each splat, in the order in which they decode."""

    low: np.ndarray  # (N, 3)
    size: np.ndarray  # (N, 3)


def code_tree(coder: RangeCoder, positions: np.ndarray, root_power: int, halvings: int) -> tuple[Cells, np.ndarray]:
    """The cells, and which of the encoder's (N, 3) positions is in each. The root reaches 2^root_power from zero."""
    count = len(positions)
    cells, order = Cells(np.empty((count, 3)), np.empty((count, 3))), np.arange(count)
    chances = new_chances(_CLASSES, 27, 2 + _SHARES)
    cells.low[0], cells.size[0] = -(2.0**root_power), 2.0 ** (root_power + 1)
    _code_nodes(coder, positions, order, cells, chances, np.zeros((3 * halvings + 1, 4), np.int64))
    return cells, order


@kernel
def _code_nodes(
    coder: RangeCoder, positions: np.ndarray, order: np.ndarray, cells: Cells, chances: np.ndarray, stack: np.ndarray
) -> None:
    """Depth first. A node is a run of splats, and its box is kept in the cell of the first."""
    stack[0, 1], waiting = len(order), 1
    while waiting:
        waiting -= 1
        start, end, depth, history = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2], stack[waiting, 3]
        while end - start > 1 and depth < len(stack) - 1:
            axis, count = depth % 3, end - start
            cells.size[start, axis] /= 2
            middle = cells.low[start, axis] + cells.size[start, axis]
            below = _partition(positions, order, start, end, axis, middle) if is_writing(coder) else 0
            below = _code_split(coder, chances, history, count, below)
            depth, history = depth + 1, history % 9 * 3
            if below == 0:
                cells.low[start, axis], history = middle, history + 1
            elif below == count:
                history += 2
            else:
                _copy_cell(cells, start, start + below)
                cells.low[start + below, axis] = middle
                stack[waiting, 0], stack[waiting, 1] = start + below, end
                stack[waiting, 2], stack[waiting, 3] = depth, history
                waiting, end = waiting + 1, start + below
        for other in range(start + 1, end):
            _copy_cell(cells, start, other)


@kernel
def code_places(coder: RangeCoder, cells: Cells, steps: np.ndarray, positions: np.ndarray) -> None:
    """Cut each cell into parts of about its splat's step, and leave in `positions` the middle of the splat's part."""
    for i in range(len(steps)):
        for axis in range(3):
            low, size = cells.low[i, axis], cells.size[i, axis]
            parts = int(min(size / steps[i] + 0.75, _MOST_PLACES)) if size > steps[i] else 1
            part = int(min(max((positions[i, axis] - low) / size * parts, 0.0), parts - 1.0))
            positions[i, axis] = low + (_code_uniform(coder, parts, part) + 0.5) / parts * size


@inline
def _copy_cell(cells: Cells, source: int, target: int) -> None:
    for axis in range(3):
        cells.low[target, axis], cells.size[target, axis] = cells.low[source, axis], cells.size[source, axis]


@inline
def _partition(positions: np.ndarray, order: np.ndarray, start: int, end: int, axis: int, middle: float) -> int:
    """Move the splats below `middle` to the front of their run, and count them."""
    front = start
    for at in range(start, end):
        splat = order[at]
        order[at], order[front] = order[front], splat
        if positions[splat, axis] < middle:
            front += 1
    return front - start


@inline
def _code_split(coder: RangeCoder, chances: np.ndarray, history: int, count: int, below: int) -> int:
    """How many of a node's splats are in its lower half. `history` tells how the last three halvings went."""
    size = 0
    while (count - 2) >> size and size < _CLASSES - 1:
        size += 1
    if code_decision(coder, chances, (size, history, 0), below == 0 or below == count):
        return count * code_decision(coder, chances, (size, history, 1), below == count)
    shares = min(count - 1, _SHARES)
    share, first, after = 0, 1, 1 + (count - 1) // shares
    while share < shares - 1 and code_decision(
        coder, chances, (size, count if count < 10 else 0, 2 + share), below >= after
    ):
        share += 1
        first, after = after, 1 + (count - 1) * (share + 1) // shares
    return first + _code_uniform(coder, after - first, below - first)


@inner
def _code_uniform(coder: RangeCoder, count: int, value: int) -> int:
    """One of `count` values that are about equally likely."""
    shift = 0
    while (count - 1) >> shift >> _CHOICE_BITS:
        shift += 1
    choices = ((count - 1) >> shift) + 1
    high = value >> shift if is_writing(coder) else ((peek(coder) + 1) * choices - 1) // ONE
    code_interval(coder, high * ONE // choices, (high + 1) * ONE // choices)
    return min((high << shift) + code_bits(coder, shift, value), count - 1)
