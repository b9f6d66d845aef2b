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


def decode(data: bytes, count: int, model: Model) -> Array:
    stream = RangeDecoder(data)
    state = OctreeState(model)
    depth = stream.bits(5)
    require(depth <= 20, f"an octree has depth {depth}")
    top = [stream.bits(depth) for _ in range(3)]
    nodes = [(0, 0, 0)]
    for height in reversed(range(depth)):
        density = stream.bits(5)
        last = [side >> height for side in top]
        level: Level = {node: [] for node in nodes}
        state.planes.clear()
        for node in nodes:
            rows = state.rows(node, level, density, last)
            faces = sum((_moved(node, offset) in level) << bit for bit, offset in enumerate(FACES))
            level[node] = state.children(stream, node, rows, faces)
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

    def children(self, stream: RangeDecoder, node: Node, rows: list[int], faces: int) -> list[int]:
        sums = self.table[rows].sum(axis=0).astype(np.int16).reshape(8, -1)
        odds = ordered_sum(self.linear[rows])
        errors = np.zeros(8, F)
        siblings, children = 1, []
        for c in range(8):
            if c == 7 and not children:
                occupied = 1
            else:
                hidden = clamp(sums[c] + self.sibling_rows[siblings], 0, 32767)
                contexts = [self.planes[axis, at % 4096] for axis, at in enumerate(_child(node, c))]
                contexts.append(self.patterns[siblings, faces])
                occupied, errors[c] = self._decide(stream, hidden, self.output[c], odds[c], contexts)
            if occupied:
                children.append(c)
            siblings = 2 * siblings + occupied
        self.linear[rows] += errors * (self.rate * 2**11)
        return children

    def _decide(
        self, stream: RangeDecoder, hidden: Array, output: Array, bias: F, contexts: list[Context]
    ) -> tuple[int, F]:
        """Read whether one child is occupied, and let the network, `output` and the contexts learn from the error."""
        activations = self.network.activations(hidden)
        h = np.maximum(activations[-1], 0).astype(F)
        terms = ordered_sum((h * output).reshape(-1, 16))
        for context in contexts:
            bias += context.bias
        chance = sigmoid(total(terms) * (1 / 512) + bias)
        occupied = stream.bit(min(max(int(chance * 65536), 1), 65535))
        error = occupied - chance
        if abs(error) > 2**-10:
            self.network.add_sample(activations, np.where(h > 0, output * error, 0))
        output += h * (error * self.rate)
        for context, prior in zip(contexts, self.priors, strict=True):
            context.evidence += chance * (1 - chance) * 0.625
            context.bias += error / (context.evidence + prior)
        return occupied, error
