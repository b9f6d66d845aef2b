"""A column of int64 as a small tree: transforms that expose its structure, over the coders (spec/columns.md, "Trees").

The planner builds a tree that holds its values. `write_tree` writes it, and `read_tree` gives the values back.
All arithmetic wraps around.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns import labels as thorough_labels, numbers as thorough_numbers
from pcac_plugin.coders.columns.context import FieldContext, Template
from pcac_plugin.coders.columns.parameters import Pace, ParameterReader, Parameters, ParameterWriter, within
from pcac_plugin.coders.columns.quick import labels as quick_labels, numbers as quick_numbers
from pcac_plugin.coders.columns.settings import PredictorSettings
from pcac_plugin.coders.columns.symbols import LEAN_LABELS, MAX_LABELS
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.model.errors import CorruptError

MAX_DEPTH = 4

_LEAN_ROWS = 1 << 13  # with fewer, the lean pace's counts take too long to settle

ReadChild = Callable[[FieldContext], np.ndarray]
_standalone = FieldContext.standalone


class Lattice(NamedTuple):
    """Integers of the form `origin + factor * cell`."""

    origin: int = 0
    factor: int = 1

    def write(self, out: ParameterWriter) -> None:
        out.signed(self.origin)
        out.number(self.factor - 1)

    @classmethod
    def read(cls, source: ParameterReader) -> Lattice:
        return cls(source.signed(), within("a factor", source.number() + 1, 1, LIMIT))

    def cells(self, values: np.ndarray) -> np.ndarray:
        values = values - self.origin if self.origin else values
        return values // self.factor if self.factor > 1 else values

    def values(self, cells: np.ndarray) -> np.ndarray:
        cells = cells.astype(np.int64, copy=False)
        return cells if self == Lattice() else cells * self.factor + self.origin


class Plain(NamedTuple):
    """The least value, and each value's excess over it in a fixed number of bits: none, if all are equal."""

    values: np.ndarray
    low: int
    width: int

    def write(self, out: ParameterWriter, context: FieldContext) -> None:
        out.signed(self.low)
        out.number(self.width)
        if self.width:
            out.array(self.width, self.values - self.low)

    @staticmethod
    def read(source: ParameterReader, context: FieldContext, child: ReadChild) -> np.ndarray:
        low, width = source.signed(), within("a width in bits", source.number(), 0, 64)
        return source.array(width, context.count) + low if width else np.broadcast_to(np.int64(low), context.count)


class Numbers(NamedTuple):
    """Quantities, each predicted from its neighbours and reference columns."""

    cells: np.ndarray
    lattice: Lattice
    settings: PredictorSettings

    def write(self, out: ParameterWriter, context: FieldContext) -> None:
        pace = out.state_pace(Pace.THOROUGH if out.pace == Pace.LEAN and context.count < _LEAN_ROWS else out.pace)
        self.lattice.write(out)
        self.settings.write(out)
        _code_numbers(out, pace, self.cells, self.settings, context)

    @staticmethod
    def read(source: ParameterReader, context: FieldContext, child: ReadChild) -> np.ndarray:
        pace, lattice, cells = source.stated_pace(), Lattice.read(source), np.empty(context.count, np.int64)
        _code_numbers(source, pace, cells, PredictorSettings.read(source, context), context)
        return lattice.values(cells)


class Labels(NamedTuple):
    """A few common values, by their place in a table. The place after its end stands for the next of the others."""

    size: int
    table: Tree
    template: Template
    labels: np.ndarray
    others: Tree

    def write(self, out: ParameterWriter, context: FieldContext) -> None:
        pace = out.state_pace(Pace.THOROUGH if out.pace == Pace.LEAN and self.size >= LEAN_LABELS else out.pace)
        out.bits(5, self.size)
        write_tree(out, self.table, _standalone(self.size))
        self.template.write(out)
        _code_labels(out, pace, self.labels, self.size, self.template, context)
        write_tree(out, self.others, _standalone(np.count_nonzero(self.labels == self.size)))

    @staticmethod
    def read(source: ParameterReader, context: FieldContext, child: ReadChild) -> np.ndarray:
        pace = source.stated_pace()
        size = within("the size of a table of labels", source.bits(5), 1, min(MAX_LABELS, context.count))
        table, labels = child(_standalone(size)), np.empty(context.count, np.int8)
        _code_labels(source, pace, labels, size, Template.read(source, context), context)
        values, others = table.take(labels, mode="clip"), np.flatnonzero(labels >= size)
        values[others] = child(_standalone(len(others)))
        return values


class Ranks(NamedTuple):
    """Values that a sparse table holds, or nearly: each is the entry of its rank, plus an excess."""

    size: int
    table: Tree
    ranks: Tree
    excess: Tree

    def write(self, out: ParameterWriter, context: FieldContext) -> None:
        out.number(self.size)
        write_tree(out, self.table, _standalone(self.size))
        write_tree(out, self.ranks, context)
        write_tree(out, self.excess, context)

    @staticmethod
    def read(source: ParameterReader, context: FieldContext, child: ReadChild) -> np.ndarray:
        table = child(_standalone(within("the size of a table", source.number(), 1, context.count)))
        values = table.take(child(context), mode="clip")
        values += child(context)
        return values


class Deltas(NamedTuple):
    """Each value less the one before it, as suits time stamps."""

    deltas: Tree

    def write(self, out: ParameterWriter, context: FieldContext) -> None:
        write_tree(out, self.deltas, context)

    @staticmethod
    def read(source: ParameterReader, context: FieldContext, child: ReadChild) -> np.ndarray:
        return np.cumsum(child(context))


class Runs(NamedTuple):
    """Values that seldom change: how long each lasts, and what it is."""

    size: int
    lengths: Tree
    values: Tree

    def write(self, out: ParameterWriter, context: FieldContext) -> None:
        out.number(self.size)
        write_tree(out, self.lengths, _standalone(self.size))
        write_tree(out, self.values, _standalone(self.size))

    @staticmethod
    def read(source: ParameterReader, context: FieldContext, child: ReadChild) -> np.ndarray:
        count = context.count
        size = within("the number of runs", source.number(), 1, count)
        lengths = child(_standalone(size))
        if lengths.min() < 1 or lengths.max() > count or lengths.sum() != count:
            raise CorruptError(f"the runs of a column do not add up to its {count} values")
        return np.repeat(child(_standalone(size)), lengths)


class Signs(NamedTuple):
    """Which values are negative, and their magnitudes."""

    negative: Tree
    magnitudes: Tree

    def write(self, out: ParameterWriter, context: FieldContext) -> None:
        write_tree(out, self.negative, context)
        write_tree(out, self.magnitudes, context)

    @staticmethod
    def read(source: ParameterReader, context: FieldContext, child: ReadChild) -> np.ndarray:
        return np.where(child(context), -1, 1) * child(context)


Tree = Plain | Numbers | Labels | Ranks | Deltas | Runs | Signs
_KINDS = (Plain, Numbers, Labels, Ranks, Deltas, Runs, Signs)  # by their numbers in a stream
_LEAVES = 2  # the first kinds have no children


def _code_numbers(
    stream: Parameters, pace: Pace, cells: np.ndarray, settings: PredictorSettings, context: FieldContext
) -> None:
    if pace == Pace.QUICK:
        quick_numbers.code_numbers(stream, cells, settings, context)
    else:
        thorough_numbers.code_numbers(stream, cells, settings, context, is_lean=pace == Pace.LEAN)


def _code_labels(
    stream: Parameters, pace: Pace, labels: np.ndarray, size: int, template: Template, context: FieldContext
) -> None:
    if pace == Pace.QUICK:
        quick_labels.code_labels(stream, labels, size, template, context)
    else:
        thorough_labels.code_labels(stream, labels, size, template, context, is_lean=pace == Pace.LEAN)


def write_tree(out: ParameterWriter, tree: Tree, context: FieldContext) -> None:
    if context.count:
        out.bits(3, _KINDS.index(type(tree)))
        tree.write(out, context)


def read_tree(source: ParameterReader, context: FieldContext, depth: int = 0) -> np.ndarray:
    """One int64 for each of the context's rows."""
    if not context.count:
        return np.zeros(0, np.int64)
    kinds = len(_KINDS) if depth < MAX_DEPTH else _LEAVES
    kind = _KINDS[within("the kind of a node", source.bits(3), 0, kinds - 1)]
    return kind.read(source, context, lambda child_context: read_tree(source, child_context, depth + 1))
