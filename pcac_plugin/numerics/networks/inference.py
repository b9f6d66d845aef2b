"""Fully connected networks in 16-bit integers, whose sums are exact in any order (spec/models.md).

A network is one int16 array: a head of 32 words (the number of layers, then the widths), and for each layer its
biases and its weights. It works on rows that hold the input and then each layer's output.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from pcac_plugin.numerics.jit import inner
from pcac_plugin.numerics.lowering import INT16, INT32, Call, compiles_to
from pcac_plugin.numerics.memory import aligned_copy, aligned_zeros
from pcac_plugin.numerics.simd import LANES

UNIT = 512  # the value 1.0 in inputs, outputs and biases
WEIGHT_BITS = 11  # fractional bits of a weight
PANEL = 32  # outputs computed together; widths after the first are multiples of it
BATCH = 4  # rows computed together
LAYERS, WIDTHS, _HEAD = 0, 1, 32  # where a network has its number of layers and their widths, and where those end
_LOWEST, _HIGHEST = -32768, 32767


def pack(inputs: int, layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Lay out int16 (weights (inputs, outputs), biases) in the order that the kernels read them."""
    widths = [inputs, *(len(biases) for _, biases in layers)]
    parts = [np.array([len(layers), *widths] + [0] * (_HEAD - 1 - len(widths)))]
    for weights, biases in layers:
        panels = weights.reshape(-1, 2, len(biases) // PANEL, PANEL).transpose(2, 0, 3, 1)
        parts += [biases, panels.ravel()]
    return aligned_copy(np.concatenate(parts).astype(np.int16))


def weight_places(network: np.ndarray) -> list[np.ndarray]:
    """For each layer, where in the packed network its weights (outputs, inputs) are."""
    places, start = [], _HEAD
    for inputs, outputs in pairwise(network[WIDTHS : WIDTHS + 1 + network[LAYERS]].tolist()):
        panels = start + outputs + np.arange(inputs * outputs).reshape(outputs // PANEL, -1, PANEL, 2)
        places.append(panels.transpose(0, 2, 1, 3).reshape(outputs, inputs))
        start += outputs + inputs * outputs
    return places


def rows_for(networks: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Working rows for `count` inputs of any of these networks."""
    width = max(int(network[WIDTHS:_HEAD].sum()) for network in networks)
    return aligned_zeros((-(-count // BATCH) * BATCH, -(-width // PANEL) * PANEL), np.int16)


def _emit_panel(call: Call, batch: int) -> None:
    """The IR of `panel` below: `batch` rows by 32 outputs, with half of the processor's registers holding sums."""
    builder, word, wide = call.builder, cgutils.intp_t, ir.VectorType(INT32, LANES)
    inputs, least = call.scalar(8, types.intp), call.scalar(9, types.int16)
    stride = call.shape(4)[1]
    biases, weights = call.address(0, PANEL), call.address(2, builder.mul(inputs, word(PANEL)))
    source, target = call.address(4, inputs), call.address(6, PANEL)

    def at(base: Any, *terms: tuple[Any, int]) -> Any:
        for value, factor in terms:
            base = builder.gep(base, [builder.mul(value, word(factor))])
        return base

    def paired_products(a: Any, b: Any) -> Any:  # the form that becomes one multiply-add of 16-bit pairs
        products = builder.mul(*(builder.sext(side, ir.VectorType(INT32, 2 * LANES)) for side in (a, b)))
        return builder.add(*(call.shuffle(products, range(odd, 2 * LANES, 2)) for odd in (0, 1)))

    def sum_products(cells: Sequence[tuple[int, int]], strands: int) -> dict[tuple[int, int], Any]:
        """For each row and half of the panel. Each sum is in `strands` parts, so that its additions overlap."""
        sums = {cell: [cgutils.alloca_once_value(builder, wide(0)) for _ in range(strands)] for cell in cells}
        with cgutils.for_range_slice(builder, word(0), inputs, word(2 * strands)) as (index, _):
            for strand, (row, half) in product(range(strands), cells):
                first = builder.add(index, word(2 * strand))
                pair = builder.extract_element(call.load(at(source, (stride, row), (first, 1)), 1, INT32), INT32(0))
                pairs = builder.bitcast(call.fill(pair, LANES), ir.VectorType(INT16, 2 * LANES))
                panel = call.load(at(weights, (first, PANEL), (word(half), 2 * LANES)), 2 * LANES, INT16)
                slot = sums[row, half][strand]
                builder.store(builder.add(builder.load(slot), paired_products(pairs, panel)), slot)
        return {cell: functools.reduce(builder.add, map(builder.load, slots)) for cell, slots in sums.items()}

    def finish(row: int, half: int, total: Any) -> None:
        bias = builder.sext(call.load(at(biases, (word(half), LANES)), LANES, INT16), wide)
        result = builder.add(builder.ashr(builder.add(total, wide(1 << WEIGHT_BITS - 1)), wide(WEIGHT_BITS)), bias)
        result = call.select_by("<", call.select_by(">", result, wide(_LOWEST)), wide(_HIGHEST))
        result = call.select_by(">", builder.trunc(result, ir.VectorType(INT16, LANES)), call.fill(least, LANES))
        call.store(at(target, (stride, row), (word(half), LANES)), result)

    cells = [(row, half) for half in range(PANEL // LANES) for row in range(batch)]
    at_once = 8 if call.has_wide_registers() else 4
    for start in range(0, len(cells), at_once):
        for cell, total in sum_products(cells[start : start + at_once], max(at_once // len(cells), 1)).items():
            finish(*cell, total)


def _evaluator(batch: int) -> Callable[[np.ndarray, np.ndarray, int], int]:
    @compiles_to(lambda call: _emit_panel(call, batch), lambda *_: types.none)
    def panel(*arguments: Any) -> None:
        """One panel of one layer. It takes four arrays, each with an index; then its inputs and its least output."""
        biases, bias_at, weights, weight_at, source, (row, start), target, (_, end), inputs, least = arguments
        matrix = weights[weight_at : weight_at + inputs * PANEL].reshape(-1, PANEL, 2).transpose(0, 2, 1)
        sums = source[row : row + batch, start : start + inputs].astype(np.int32) @ matrix.reshape(inputs, PANEL)
        result = ((sums + (1 << WEIGHT_BITS - 1)) >> WEIGHT_BITS) + biases[bias_at : bias_at + PANEL]
        target[row : row + batch, end : end + PANEL] = np.clip(result, least, _HIGHEST)

    def evaluate(network: np.ndarray, rows: np.ndarray, count: int) -> int:
        """Run the network on the first `count` rows. Returns the column at which its output starts."""
        start, biases = 0, _HEAD
        for layer in range(network[LAYERS]):
            inputs, outputs = int(network[WIDTHS + layer]), int(network[WIDTHS + layer + 1])
            least = _LOWEST if layer == network[LAYERS] - 1 else 0
            for row in range(0, count, batch):
                for first in range(0, outputs, PANEL):
                    weights, end = biases + outputs + first * inputs, start + inputs + first
                    panel(
                        network, biases + first, network, weights, rows, (row, start), rows, (row, end), inputs, least
                    )
            start += inputs
            biases += outputs + outputs * inputs
        return start

    return inner(evaluate)


evaluate = _evaluator(BATCH)
evaluate_one = _evaluator(1)  # for coders whose next input depends on this output
