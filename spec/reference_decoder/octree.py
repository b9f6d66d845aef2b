"""octree.md: distinct voxels."""

import itertools
from collections import defaultdict

import numpy as np

from reference_decoder.entropy import Array, F, RangeDecoder, clamp, ordered_sum, sigmoid, total
from reference_decoder.errors import require
from reference_decoder.models import Model, Network

Node = tuple[int, int, int]
Level = dict[Node, list[int]]  # each node's occupied children, as far as they are decoded

FACES = ((-1, 0, 0), (0, -1, 0), (0, 0, -1), (0, 0, 1), (0, 1, 0), (1, 0, 0))


def decode(data: bytes, count: int, model: Model, forecast: Array | None = None) -> Array:
    stream = RangeDecoder(data)
    state = OctreeState(model)
    depth = stream.bits(5)
    require(depth <= 20, f"an octree has depth {depth}")
    top = [stream.bits(depth) for _ in range(3)]
    nodes = [(0, 0, 0)]
    voxels = [] if forecast is None else [v for v in forecast.tolist() if min(v) >= 0 and max(v) < 2**depth]
    for height in reversed(range(depth)):
        density = stream.bits(5)
        last = [side >> height for side in top]
        level: Level = {node: [] for node in nodes}
        state.planes.clear()
        state.refiner.start_level({tuple(at >> height for at in voxel) for voxel in voxels}, level)
        for node in nodes:
            rows = state.rows(node, level, density, last)
            faces = sum((_moved(node, offset) in level) << bit for bit, offset in enumerate(FACES))
            state.decode_children(stream, node, level[node], rows, faces)
        nodes = sorted(_child(node, c) for node in nodes for c in level[node])
        require(len(nodes) <= count, "an octree has too many voxels")
    require(len(nodes) == count, "an octree has too few voxels")
    return np.array(nodes, np.int64)


def _moved(node: Node, offset: Node) -> Node:
    return node[0] + offset[0], node[1] + offset[1], node[2] + offset[2]


def _child(node: Node, c: int) -> Node:
    return 2 * node[0] + (c >> 2), 2 * node[1] + (c >> 1 & 1), 2 * node[2] + (c & 1)


class Context:
    bias = evidence = F(0)


class OctreeState:
    """The model and the state."""

    def __init__(self, model: Model) -> None:
        self.inputs = {(tuple(row[:3]), row[3]): number for number, row in enumerate(model["octree.inputs"].tolist())}
        self.offsets = sorted({offset for offset, _ in self.inputs})
        self.table, self.sibling_rows = model["octree.table"], model["octree.siblings"]
        self.network = Network(model, "octree")
        self.rate = 2.0 ** (-9 - int(model["octree.learning_shift"]))
        self.priors = model["octree.priors"][[0, 0, 0, 1]].tolist()
        self.output = model["octree.output"].astype(F) / 512
        self.linear = np.zeros((len(self.table), 8), F)
        self.planes: dict[tuple[int, int], Context] = defaultdict(Context)
        self.patterns: dict[tuple[int, int], Context] = defaultdict(Context)
        self.refiner = Refiner()

    def rows(self, node: Node, level: Level, density: int, last: list[int]) -> list[int]:
        borders = len(self.inputs)
        rows = [borders + 15 + density]
        for offset in self.offsets:
            if (children := level.get(_moved(node, offset))) is not None:
                rows += [self.inputs[offset, c] for c in (-1, *children) if (offset, c) in self.inputs]
        for axis, (at, end) in enumerate(zip(node, last, strict=True)):
            conditions = at == 0, at == 1, at == end >> 1, at == (end >> 1) - 1, 2 * at == end
            rows += itertools.compress(itertools.count(borders + 5 * axis), conditions)
        return rows

    def decode_children(
        self, stream: RangeDecoder, node: Node, children: list[int], rows: list[int], faces: int
    ) -> None:
        sums = self.table[rows].sum(axis=0).astype(np.int16).reshape(8, -1)
        odds = ordered_sum(self.linear[rows])
        errors = np.zeros(8, F)
        siblings = 1
        for c in range(8):
            if c == 7 and not children:
                occupied = 1
            else:
                hidden = clamp(sums[c] + self.sibling_rows[siblings], 0, 32767)
                contexts = [self.planes[axis, at % 4096] for axis, at in enumerate(_child(node, c))]
                contexts.append(self.patterns[siblings, faces])
                occupied, errors[c] = self._decide(stream, hidden, self.output[c], odds[c], contexts, (node, c))
            if occupied:
                children.append(c)
            siblings = 2 * siblings + occupied
        self.linear[rows] += errors * (self.rate * 2**11)

    def _decide(
        self,
        stream: RangeDecoder,
        hidden: Array,
        output: Array,
        bias: F,
        contexts: list[Context],
        child: tuple[Node, int],
    ) -> tuple[int, F]:
        """Read whether one child is occupied, and let the network, `output` and the contexts learn from the error."""
        activations = self.network.activations(hidden)
        h = np.maximum(activations[-1], 0).astype(F)
        terms = ordered_sum((h * output).reshape(-1, 16))
        for context in contexts:
            bias += context.bias
        z = total(terms) * (1 / 512) + bias
        is_refined = abs(z) < 8 and self.refiner.has_forecast_near(child[0])
        chance = self.refiner.chance(*child, z) if is_refined else sigmoid(z)
        occupied = stream.bit(min(max(int(chance * 65536), 1), 65535))
        error = occupied - chance
        if is_refined:
            self.refiner.learn(z, error)
        if abs(error) > 2**-10:
            self.network.add_sample(activations, np.where(h > 0, output * error, 0))
        output += h * (error * self.rate)
        for context, prior in zip(contexts, self.priors, strict=True):
            context.evidence += chance * (1 - chance) * 0.625
            context.bias += error / (context.evidence + prior)
        return occupied, error


class Refiner:
    """The second network, of "With a forecast"."""

    def __init__(self) -> None:
        signs = [-1 if i * i * 2654435761 >> 31 & 1 else 1 for i in range(258 * 32)]
        self.first = np.array(signs, F).reshape(258, 32) / 32
        self.last = np.array([[0.25, -0.25] * 16] * 2, F)
        self.samples = F(0)

    def start_level(self, cells: set[Node], level: Level) -> None:
        self.cells, self.level = set() if cells == {(0, 0, 0)} else cells, level

    def has_forecast_near(self, node: Node) -> bool:
        window = (_moved(_child(node, 0), offset) for offset in itertools.product(range(-1, 3), repeat=3))
        return bool(self.cells) and not self.cells.isdisjoint(window)

    def chance(self, node: Node, c: int, z: F) -> F:
        self.rows = []
        for i, j, k in itertools.product(range(3), repeat=3):
            cell = _moved(_child(node, c), (i - 1, j - 1, k - 1))
            parent, number = tuple(at >> 1 for at in cell), cell[0] % 2 * 4 + cell[1] % 2 * 2 + cell[2] % 2
            is_occupied = number in self.level.get(parent, ())
            is_unknown = parent in self.level and (parent, number) >= (node, c)
            if is_occupied or cell in self.cells:
                kind = 1 + is_occupied + 2 * is_unknown if cell in self.cells else 0
                self.rows.append(64 * kind + 16 * i + 4 * j + k)
        self.own = int(_child(node, c) in self.cells)
        start = self.first[256] + self.first[257] * (z * 0.25)
        self.g = np.maximum(ordered_sum(np.vstack([start, self.first[self.rows]])), 0)
        return sigmoid(total(ordered_sum((self.g * self.last[self.own]).reshape(2, 16))) + z)

    def learn(self, z: F, error: F) -> None:
        step = error * (1 + 65536 / (16384 + self.samples))
        self.samples += 1
        change = np.where(self.g > 0, self.last[self.own] * (step * 2**-5), 0)
        self.last[self.own] += self.g * (step * 2**-10)
        self.first[257] += change * (z * 0.25)
        self.first[[256, *self.rows]] += change
