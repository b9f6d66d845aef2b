"""The encoder's search for motion: Gauss-Newton steps on shape and luma, from coarse voxels to fine ones.

Each step compares what lies around some of the frame's points with what lies around their places in the previous frame,
and solves for the smooth change of the nodes' vectors that explains most of the difference.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from pcac_plugin.coders.motion.lattice import CORNERS, NodeLattice
from pcac_plugin.coders.motion.volume import PHASES, WIDE_TAPS, Volume, sample_surface

_STEPS = (3, 3, 3, 4, 4)  # at each level, from the finest
_SAMPLES_A_NODE = (48, 24, 12, 12, 12)
_FEATURE_SCALES = np.array([8, 8, 8, 1], np.float32)  # a voxel off the surface counts as 8 levels of luma
_OUTLIER = 6.0  # the difference, in levels of luma, at which a point's weight halves
_STIFFNESS = 300.0  # the cost of a voxel's difference between two nodes, against squared levels summed over the points
_SOLVER_STEPS = 15


def find_motion(previous: list[Volume], current: list[Volume], lattice: NodeLattice) -> np.ndarray:
    """For each node, in voxels, the way from the current frame to the same surface in the previous one."""
    vectors, roughness = np.zeros((len(lattice), 3)), _laplacian(lattice)
    random = np.random.default_rng(0)
    for level in reversed(range(len(_STEPS))):
        cells = current[level].voxels
        count = min(len(cells), _SAMPLES_A_NODE[level] * len(lattice))
        sample = _Sample(current[level], cells[np.sort(random.integers(len(cells), size=count))], level, lattice)
        for _ in range(_STEPS[level]):
            curvature, slope = sample.linearize(previous[level], vectors, len(current[0].voxels) / count)
            vectors += _solve(sample.blend, curvature, slope, roughness * (_STIFFNESS / 2**level), vectors)
    return vectors


class _Sample:
    """Some cells of one level of the current frame, with what is around them and how that changes with position."""

    def __init__(self, volume: Volume, cells: np.ndarray, level: int, lattice: NodeLattice) -> None:
        self._locations, self._cell_side = cells * np.int32(PHASES), 2**level
        self._features = _features(volume, self._locations)[0]
        halves = np.eye(3, dtype=np.int32) * (PHASES // 2)
        ahead, behind = ([_features(volume, self._locations + sign * half)[0] for half in halves] for sign in (1, -1))
        self._gradients = np.subtract(ahead, behind).transpose(1, 2, 0) / self._cell_side  # [cell, feature, axis]
        self._products = self._gradients.transpose(0, 2, 1) @ self._gradients
        self.blend = _blend((cells << level) + self._cell_side // 2, lattice)

    def linearize(self, previous: Volume, vectors: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, the (3, 3) curvature and the slope of its error with respect to its motion."""
        moves = np.rint(self.blend @ vectors * (PHASES / self._cell_side)).clip(-(2**20), 2**20).astype(np.int32)
        found, is_found = _features(previous, self._locations + moves)
        errors = self._features - found
        weights = is_found * np.float32(weight) / (1 + np.einsum("nf,nf->n", errors, errors) / _OUTLIER**2)
        slopes = np.einsum("nfa,nf->na", self._gradients, errors * weights[:, None])
        return self._products * weights[:, None, None], slopes


def _features(volume: Volume, locations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = sample_surface(volume, locations, WIDE_TAPS)
    return found[:, :4] * _FEATURE_SCALES, found[:, 4] > 0


def _blend(voxels: np.ndarray, lattice: NodeLattice) -> sparse.csr_array:
    """The matrix that takes the nodes' vectors to those of the voxels."""
    side = 1 << lattice.block_bits
    blocks, within = np.divmod(voxels[:, None], side)
    numbers = lattice.number_at(blocks + CORNERS)
    weights = np.where(CORNERS, within, side - within).prod(axis=2) * (numbers >= 0)
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    starts = np.arange(len(voxels) + 1) * len(CORNERS)
    return sparse.csr_array((shares.ravel(), numbers.clip(0).ravel(), starts), shape=(len(voxels), len(lattice)))


def _laplacian(lattice: NodeLattice) -> sparse.csr_array:
    nodes, axes = np.nonzero(lattice.earlier >= 0)
    edges = sparse.csr_array((np.ones(len(nodes)), (nodes, lattice.earlier[nodes, axes])), shape=(len(lattice),) * 2)
    edges = edges + edges.T
    return sparse.diags_array(edges.sum(axis=1)) - edges


def _solve(
    blend: sparse.csr_array, curvature: np.ndarray, slope: np.ndarray, roughness: sparse.csr_array, vectors: np.ndarray
) -> np.ndarray:
    """The change of the vectors. A cell's curvature is given whole to each of its nodes, in their shares."""
    count, spread = len(vectors), blend.T
    blocks = (spread @ curvature.reshape(-1, 9)).reshape(count, 3, 3) + np.eye(3)

    def times(change: np.ndarray) -> np.ndarray:
        change = change.reshape(count, 3)
        return (np.einsum("nab,nb->na", blocks, change) + roughness @ change).ravel()

    diagonal = (blocks.diagonal(axis1=1, axis2=2) + roughness.diagonal()[:, None]).ravel()
    shape, wanted = (3 * count, 3 * count), (spread @ slope - roughness @ vectors).ravel()
    system = linalg.LinearOperator(shape, times, dtype=np.float64)
    scaling = linalg.LinearOperator(shape, lambda values: values / diagonal, dtype=np.float64)
    return linalg.cg(system, wanted, maxiter=_SOLVER_STEPS, M=scaling)[0].reshape(count, 3)
