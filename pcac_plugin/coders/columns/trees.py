"""A column of int64 as a small tree: transforms that expose its structure, over three coders (spec/columns.md).

The encoder's planner builds a tree that holds its values; `write_tree` writes it and `read_tree` gives the values back.
All arithmetic wraps around.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.inputs import Sources, new_lanes
from pcac_plugin.coders.columns.lanes import NO_TRACE, new_trace
from pcac_plugin.coders.columns.numeric import code_numbers
from pcac_plugin.coders.columns.scene import MAX_SIBLINGS, Context, Marks, Scene, alone
from pcac_plugin.coders.columns.symbols import code_labels
from pcac_plugin.coders.integers.digits import LIMIT, Digits
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.numerics.entropy.mixer import SYMBOLS
from pcac_plugin.numerics.entropy.numbers import ParameterReader, ParameterWriter, within
from pcac_plugin.numerics.entropy.range_coder import RangeCoder

MAX_DEPTH = 4
LEAST_GAIN, GREATEST_GAIN = -63, 31

ReadChild = Callable[[Scene], np.ndarray]


class Plain(NamedTuple):
    """The least value, and each value's excess over it in a fixed number of bits: none, if all are equal."""

    values: np.ndarray
    low: int
    width: int

    def write(self, out: ParameterWriter, scene: Scene) -> None:
        out.signed(self.low)
        out.number(self.width)
        if self.width:
            out.array(self.width, self.values - self.low)

    @staticmethod
    def read(source: ParameterReader, scene: Scene, child: ReadChild) -> np.ndarray:
        low, width = source.signed(), within("a width in bits", source.number(), 0, 64)
        return source.array(width, scene.layout.count) + low if width else np.full(scene.layout.count, low)


class Lattice(NamedTuple):
    """Values are `origin + factor * cell`."""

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


class Guide(IntEnum):
    """What the values are in proportion to, from one point to its neighbours."""

    NONE = 0
    FIRST = 1  # the first sibling: depth, for a camera's x and y
    BOTH = 2  # the length of the siblings' vector: range on the ground, for a LiDAR's z
    SPHERE = 3  # what the siblings leave of a fixed length: for a normal's last component


class Model(NamedTuple):
    """The parameters of the predictive coder."""

    context: Context
    low: int
    high: int
    level: int  # log2 of the errors to expect at first
    memory: int  # the local regression's past fades by 2^-memory a step; 0 for no such regression
    strides: bool  # the first predictions carry on the neighbours' trend
    gains: tuple[int, ...]  # log2, for each sibling
    digits: Digits = Digits()
    guide: Guide = Guide.NONE
    radius: float = 0.0

    def write(self, out: ParameterWriter) -> None:
        self.context.write(out)
        out.signed(self.low)
        out.number(self.high - self.low)
        out.bits(6, self.level)
        out.bits(3, self.memory)
        out.flag(self.strides)
        for gain in self.gains:
            out.signed(gain)
        out.flag(self.digits.radix == 10)
        out.number(self.digits.count)
        out.bits(2, self.guide)
        if self.guide == Guide.SPHERE:
            out.real(self.radius)

    @classmethod
    def read(cls, source: ParameterReader, scene: Scene) -> Model:
        context, low = Context.read(source, scene), within("the least value", source.signed(), -LIMIT, LIMIT)
        high = within("the greatest value", low + source.number(), low, LIMIT)
        level, memory, strides = source.bits(6), source.bits(3), source.flag()
        gains = tuple(within("a gain", source.signed(), LEAST_GAIN, GREATEST_GAIN) for _ in context.siblings)
        radix = 10 if source.flag() else 2
        digits = Digits(radix, within("the number of digits", source.number(), 0, 53 if radix == 2 else 15))
        guide = Guide(source.bits(2))
        radius = source.real() if guide == Guide.SPHERE else 0.0
        if len(gains) < min(guide, 2) or not 0 <= radius <= 2 * LIMIT:
            raise CorruptError("a column's guide lacks its siblings or a sound radius")
        return cls(context, low, high, level, memory, strides, gains, digits, guide, radius)

    def code(self, coder: RangeCoder, cells: np.ndarray, scene: Scene) -> None:
        siblings = [sibling.trace for sibling in scene.siblings(self.context)]
        absent = MAX_SIBLINGS - len(siblings)
        traces, gains = (*siblings, *[NO_TRACE] * absent), tuple(2.0**gain for gain in self.gains + (0,) * absent)
        guide = guide_values(self.guide, [sibling.values for sibling in siblings], self.radius)
        own = new_trace(scene.layout.count)
        sources = Sources(scene.neighbors(self.context), own, traces, gains, guide)
        lanes = new_lanes(len(siblings), self.low, self.high, self.level, self.memory, self.strides)
        code_numbers(coder, cells, scene.layout, sources, lanes, self.digits)
        scene.marks = Marks(own.errors, own.tokens, cells, own.values)


def guide_values(guide: Guide, siblings: list[np.ndarray], radius: float) -> np.ndarray:
    if guide in (Guide.NONE, Guide.FIRST):
        return siblings[0] if guide else np.empty(0)
    squares = siblings[0] * siblings[0] + siblings[1] * siblings[1]
    return np.sqrt(squares if guide == Guide.BOTH else np.maximum(radius * radius - squares, 0))


class Numbers(NamedTuple):
    """Quantities, each predicted from its neighbours and siblings."""

    cells: np.ndarray
    lattice: Lattice
    model: Model

    def write(self, out: ParameterWriter, scene: Scene) -> None:
        self.lattice.write(out)
        self.model.write(out)
        self.model.code(out.coder, self.cells, scene)

    @staticmethod
    def read(source: ParameterReader, scene: Scene, child: ReadChild) -> np.ndarray:
        lattice, cells = Lattice.read(source), np.zeros(scene.layout.count, np.int64)
        Model.read(source, scene).code(source.coder, cells, scene)
        return lattice.values(cells)


class Labels(NamedTuple):
    """A few common values, by their place in a table. The place after its end stands for the next of the others."""

    size: int
    table: Tree
    context: Context
    labels: np.ndarray
    others: Tree

    def write(self, out: ParameterWriter, scene: Scene) -> None:
        out.bits(5, self.size)
        write_tree(out, self.table, alone(self.size))
        self.context.write(out)
        self._code(out.coder, self.labels, self.size, self.context, scene)
        write_tree(out, self.others, alone(np.count_nonzero(self.labels == self.size)))

    @staticmethod
    def read(source: ParameterReader, scene: Scene, child: ReadChild) -> np.ndarray:
        size = within("the size of a table of labels", source.bits(5), 1, min(SYMBOLS - 1, scene.layout.count))
        table, labels = child(alone(size)), np.zeros(scene.layout.count, np.int8)
        Labels._code(source.coder, labels, size, Context.read(source, scene), scene)
        values, others = table.take(labels, mode="clip"), np.flatnonzero(labels >= size)
        values[others] = child(alone(len(others)))
        return values

    @staticmethod
    def _code(coder: RangeCoder, labels: np.ndarray, size: int, context: Context, scene: Scene) -> None:
        siblings = [sibling.token_array() for sibling in scene.siblings(context)]
        tokens = code_labels(coder, labels, size + 1, scene.layout, scene.neighbors(context), siblings)
        scene.marks = scene.marks._replace(tokens=tokens)


class Ranks(NamedTuple):
    """Values that a sparse table holds, or nearly: each is an entry plus an excess."""

    size: int
    table: Tree
    ranks: Tree
    excess: Tree

    def write(self, out: ParameterWriter, scene: Scene) -> None:
        out.number(self.size)
        write_tree(out, self.table, alone(self.size))
        write_tree(out, self.ranks, scene)
        write_tree(out, self.excess, scene)

    @staticmethod
    def read(source: ParameterReader, scene: Scene, child: ReadChild) -> np.ndarray:
        table = child(alone(within("the size of a table", source.number(), 1, scene.layout.count)))
        return table.take(child(scene).clip(0, len(table) - 1)) + child(scene)


class Steps(NamedTuple):
    """Each value less the one before it: time stamps."""

    steps: Tree

    def write(self, out: ParameterWriter, scene: Scene) -> None:
        write_tree(out, self.steps, scene)

    @staticmethod
    def read(source: ParameterReader, scene: Scene, child: ReadChild) -> np.ndarray:
        return np.cumsum(child(scene))


class Runs(NamedTuple):
    """Values that seldom change: how long each lasts, and what it is."""

    size: int
    lengths: Tree
    values: Tree

    def write(self, out: ParameterWriter, scene: Scene) -> None:
        out.number(self.size)
        write_tree(out, self.lengths, alone(self.size))
        write_tree(out, self.values, alone(self.size))

    @staticmethod
    def read(source: ParameterReader, scene: Scene, child: ReadChild) -> np.ndarray:
        count = scene.layout.count
        size = within("the number of runs", source.number(), 1, count)
        lengths = child(alone(size))
        if lengths.min() < 1 or lengths.max() > count or lengths.sum() != count:
            raise CorruptError(f"the runs of a column do not add up to its {count} values")
        return np.repeat(child(alone(size)), lengths)


class Signs(NamedTuple):
    """Which values are negative, and their sizes."""

    negative: Tree
    sizes: Tree

    def write(self, out: ParameterWriter, scene: Scene) -> None:
        write_tree(out, self.negative, scene)
        write_tree(out, self.sizes, scene)

    @staticmethod
    def read(source: ParameterReader, scene: Scene, child: ReadChild) -> np.ndarray:
        return np.where(child(scene), -1, 1) * child(scene)


Tree = Plain | Numbers | Labels | Ranks | Steps | Runs | Signs
_KINDS = (Plain, Numbers, Labels, Ranks, Steps, Runs, Signs)


def write_tree(out: ParameterWriter, tree: Tree, scene: Scene) -> None:
    if scene.layout.count:
        out.bits(3, _KINDS.index(type(tree)))
        tree.write(out, scene)


def read_tree(source: ParameterReader, scene: Scene, depth: int = 0) -> np.ndarray:
    """One int64 for each of the scene's rows."""
    if not scene.layout.count:
        return np.zeros(0, np.int64)
    kind = within("the kind of a node", source.bits(3), 0, len(_KINDS) - 1 if depth < MAX_DEPTH else 1)
    return _KINDS[kind].read(source, scene, lambda below: read_tree(source, below, depth + 1))
