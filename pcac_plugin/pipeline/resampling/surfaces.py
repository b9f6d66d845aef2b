"""Find the dense regions of a voxel cloud, and replace each by the surface that its cells upsample to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.interface import UPSAMPLED
from pcac_plugin.coders.upsampling.coder import MOST_STAGES, Stages, Surface, as_positions, encode_surface
from pcac_plugin.coders.upsampling.filling import MOST_LEAN
from pcac_plugin.coders.upsampling.keys import X_STRIDE, Y_STRIDE, from_keys, to_keys
from pcac_plugin.coders.upsampling.lattice import VoxelLattice
from pcac_plugin.coders.upsampling.nearest_voxels import nearest_voxels
from pcac_plugin.container import limits
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.efforts import Effort
from pcac_plugin.model.options import Options
from pcac_plugin.numerics.voxels import GRID_BITS, raster_order
from pcac_plugin.pipeline import chunking, codec
from pcac_plugin.pipeline.resampling.merging import cell_centers
from pcac_plugin.pipeline.resampling.transfer import Palette, transfer

_DENSE = 0.7  # neighbours of a voxel among the next three along the axes: a closed surface has 1.3 to 2, LiDAR 0


class Region(NamedTuple):
    rows: np.ndarray
    voxels: np.ndarray  # the key of each row


def dense_regions(
    cloud: Cloud, lattice: VoxelLattice, voxels: np.ndarray, options: Options
) -> tuple[Surface, list[Region]]:
    """Regions of whole cells, each of which fits a chunk and is dense enough to upsample. `voxels` is (3, N)."""
    assert options.resample is not None
    surface = Surface(lattice, voxels.max(axis=1), Stages.for_step(options.resample / lattice.size))
    if surface.last_voxel.max() >> GRID_BITS or surface.stages.number > MOST_STAGES or cloud.positions.itemsize > 8:
        return surface, []
    fields = codec.fields_of(cloud)
    chunks = chunking.chunk_count(len(cloud), chunking.chunk_points(fields), fields, options.effort_settings)
    most = int(_most_points(cloud) / (1 + MOST_LEAN))
    keys = to_keys(voxels.T)
    parts = _cut(surface.stages.cells_of(voxels.astype(np.int32)), np.arange(len(cloud)), chunks, most)
    regions = (Region(rows, keys[rows]) for rows in parts)
    return surface, [region for region in regions if _is_dense(region.voxels)]


def upsample(cloud: Cloud, keys: np.ndarray, surface: Surface, palette: Palette | None, effort: Effort) -> Cloud | None:
    """One region's new points, or None if merging would be as near. `keys` are the voxels of its points."""
    order = raster_order(from_keys(keys))
    keys = keys[order]
    is_first = np.diff(keys, prepend=-1) != 0
    originals = keys[is_first]
    coded = encode_surface(originals, surface, effort)
    if coded is None or len(coded.voxels) > _most_points(cloud):
        return None
    forward, backward = nearest_voxels(keys, coded.voxels), nearest_voxels(coded.voxels, originals)
    if max(np.mean(np.square(each.distances)) for each in (forward, backward)) > _merging_error(cloud, surface):
        return None
    forward = forward._replace(sources=order[forward.sources])
    attributes = transfer(cloud, forward, backward._replace(targets=order[is_first][backward.targets]), palette)
    positions = as_positions(coded.voxels, surface.lattice, cloud.positions.dtype)
    return Cloud(positions, attributes, {UPSAMPLED: coded.stream})


def _most_points(cloud: Cloud) -> int:
    """That one chunk can hold."""
    return min(limits.MAX_CHUNK_POINTS, limits.MAX_CHUNK_BYTES // limits.point_bytes(codec.fields_of(cloud)))


def _cut(cells: np.ndarray, rows: np.ndarray, chunks: int, most: int) -> Iterator[np.ndarray]:
    """Like `chunking.regions`, but no cell is ever split. A region that cannot be made to fit is left out."""
    if chunks == 1 and len(rows) <= most:
        yield rows
        return
    half = max(chunks // 2, 1)
    plane = chunking.plane_through(cells[:, rows[chunking.sample_indices(len(rows))]].T, half / max(chunks, 2))
    along = cells[plane.axis].take(rows)
    below = along < max(plane.value, along.min() + 1)
    if not below.all():
        yield from _cut(cells, rows[below], half, most)
        yield from _cut(cells, rows[~below], max(chunks - half, 1), most)
    elif len(rows) <= most:
        yield rows


def _is_dense(keys: np.ndarray) -> bool:
    keys = np.sort(keys)
    beside = keys[chunking.sample_indices(len(keys))] + np.array([[X_STRIDE], [Y_STRIDE], [1]])
    return bool((keys.take(np.searchsorted(keys, beside), mode="clip") == beside).mean(axis=1).sum() >= _DENSE)


def _merging_error(cloud: Cloud, surface: Surface) -> float:
    """The mean squared distance, in voxels, from the points to where merging would put them."""
    sample, lattice = cloud.positions[chunking.sample_indices(len(cloud), 1 << 15)], surface.lattice
    centers = cell_centers(sample, surface.stages.step_voxels * lattice.size, lattice)[0]
    return float(np.square(np.subtract(sample, centers, dtype=np.float64) / lattice.size).sum(axis=1).mean())
