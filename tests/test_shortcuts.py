"""The shortcuts through numba give what plain Python gives."""

import numpy as np
import pytest

from pcac_plugin.numerics.jit import kernel

STATE = np.dtype([("count", "i8"), ("table", "i4", (2, 3))], align=True)


def mixed(grid, states, results):
    results[:] = -1
    state = states[1]
    for row in range(len(grid)):
        state.table[row % 2, -1] += int(grid[row, -1] * 3)
        state.count += max(state.table[np.uint64(1), 2], row) ** 2
        results[row] = min(grid[-1 - row, 0], row) + max(np.int8(row), 0.5) + int(row > 1) + grid[row][1:][0]
    return state.count


@pytest.mark.filterwarnings("error")
def test_indexing_records_and_builtins():
    grid = np.random.default_rng(0).normal(0, 4, (6, 3))
    outcomes = []
    for function in mixed, kernel(mixed):
        states, results = np.zeros(2, STATE).view(np.recarray), np.zeros(7)
        outcomes.append((function(grid, states, results), states.tobytes(), results.tolist()))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0] > 0
