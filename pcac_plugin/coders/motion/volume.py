"""Coloured voxels that can be looked up by position, at several scales, and sampled between the cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, kernel

PHASE_BITS = 4  # a location is given in 16ths of a cell
PHASES = 1 << PHASE_BITS
BRICK_BITS = 3  # cells are stored in cubes of 8, so that empty space costs little
_BRICK_CELLS = 1 << 3 * BRICK_BITS
_IN_BRICK = (1 << BRICK_BITS) - 1
_OCCUPIED = 1 << 24  # above a cell's blue, green and red bytes
_LOW_HALF = (1 << 32) - 1


class Volume(NamedTuple):
    """A box of cells from (0, 0, 0). Outside it, all are empty."""

    bricks: np.ndarray  # int32 [x, y, z] of a brick: its number, or 0 for the one that is empty
    cells: np.ndarray  # uint32 [brick and place in it]: 0, or _OCCUPIED and the colour
    voxels: np.ndarray  # int32 (N, 3): the occupied cells
    colors: np.ndarray  # uint8 (N, 3)


def _volume_of(voxels: np.ndarray, colors: np.ndarray, shift: int, most_bricks: int) -> Volume | None:
    """Points in cells of 2^shift. Those that share a cell give it their mean colour, rounded half up."""
    top = np.array([voxels[:, axis].max(initial=0) for axis in range(3)]) >> shift
    bricks, places = np.zeros((top >> BRICK_BITS) + 1, np.int32), np.empty(len(voxels), np.int64)
    if (occupied := _number_bricks(voxels, shift, bricks, places) - 1) > most_bricks:
        return None
    cells = np.zeros((occupied + 1) * _BRICK_CELLS, np.uint32)
    distinct, sums = np.empty_like(voxels), np.zeros((len(voxels), 4), np.int64)
    means = np.empty_like(colors)
    count = _fill_cells(voxels, colors, shift, places, cells, distinct, sums, means)
    return Volume(bricks, cells, distinct[:count], means[:count])


def pyramid_of(voxels: np.ndarray, colors: np.ndarray, levels: int, most_bricks: int) -> list[Volume] | None:
    """Volumes whose cells double in size, each made from the one before. None if the first has too many bricks."""
    pyramid: list[Volume] = []
    while len(pyramid) < levels:
        if (volume := _volume_of(voxels, colors, min(len(pyramid), 1), most_bricks)) is None:
            return None
        pyramid.append(volume)
        voxels, colors = volume.voxels, volume.colors
    return pyramid


def _taps(width: int) -> np.ndarray:
    """[phase, tap]: a bell's weights for the three cells nearest to a location. It ends `width` 16ths away."""
    distances = np.arange(PHASES)[:, None] - PHASES // 2 - PHASES * np.arange(-1, 2)
    heights = np.maximum(width**2 - distances**2, 0)
    return np.maximum(heights**3 * 64 // width**6, 1).astype(np.int64)


COLOR_TAPS, WIDE_TAPS = map(_taps, (22, 28))


def sample_colors(volume: Volume, locations: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """float32 (N, 4): the weighted mean RGB of the 27 cells around each location, and the weight; zeros if none."""
    found = np.empty((len(locations), 4), np.float32)
    _sample_colors(volume.bricks, volume.cells, locations, taps, found)
    return found


def sample_surface(volume: Volume, locations: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """float32 (N, 5): the weighted mean of those cells' offsets from the location, their luma, and the weight."""
    found = np.empty((len(locations), 5), np.float32)
    _sample_surface(volume.bricks, volume.cells, locations, taps, found)
    return found


@inline
def cell_at(bricks: np.ndarray, cells: np.ndarray, x: int, y: int, z: int) -> int:
    i, j, k = x >> BRICK_BITS, y >> BRICK_BITS, z >> BRICK_BITS
    if (x | y | z) < 0 or i >= bricks.shape[0] or j >= bricks.shape[1] or k >= bricks.shape[2]:
        return 0
    return int(cells[np.uint64(int(bricks[np.uint64(i), np.uint64(j), np.uint64(k)]) * _BRICK_CELLS + _place(x, y, z))])


@inline
def is_occupied(cell: int) -> int:
    return cell >> 24


@inline
def _place(x: int, y: int, z: int) -> int:
    return (x & _IN_BRICK) << 2 * BRICK_BITS | (y & _IN_BRICK) << BRICK_BITS | z & _IN_BRICK


@inline
def split_location(location: int) -> tuple[int, int]:
    """The cell before the nearest, and the phase."""
    shifted = int(location) + PHASES // 2
    return (shifted >> PHASE_BITS) - 1, shifted & PHASES - 1


@kernel
def _number_bricks(voxels: np.ndarray, shift: int, bricks: np.ndarray, places: np.ndarray) -> int:
    count = 1
    for row in range(len(voxels)):
        x, y, z = int(voxels[row, 0]) >> shift, int(voxels[row, 1]) >> shift, int(voxels[row, 2]) >> shift
        brick = x >> BRICK_BITS, y >> BRICK_BITS, z >> BRICK_BITS
        if not bricks[brick]:
            bricks[brick] = count
            count += 1
        places[row] = int(bricks[brick]) * _BRICK_CELLS + _place(x, y, z)
    return count


@kernel
def _fill_cells(
    voxels: np.ndarray,
    colors: np.ndarray,
    shift: int,
    places: np.ndarray,
    cells: np.ndarray,
    distinct: np.ndarray,
    sums: np.ndarray,
    means: np.ndarray,
) -> int:
    count = 0
    for row in range(len(voxels)):  # for now, a cell holds one more than its row in `distinct`
        place = places[row]
        if not cells[place]:
            for axis in range(3):
                distinct[count, axis] = voxels[row, axis] >> shift
            places[count] = place
            count += 1
            cells[place] = count
        for channel in range(3):
            sums[int(cells[place]) - 1, channel] += colors[row, channel]
        sums[int(cells[place]) - 1, 3] += 1
    for row in range(count):
        points = sums[row, 3]
        for channel in range(3):
            total = sums[row, channel]
            means[row, channel] = total if points == 1 else (2 * total + points) // (2 * points)
        cells[places[row]] = _OCCUPIED | int(means[row, 2]) << 16 | int(means[row, 1]) << 8 | int(means[row, 0])
    return count


@kernel
def _sample_colors(
    bricks: np.ndarray, cells: np.ndarray, locations: np.ndarray, taps: np.ndarray, found: np.ndarray
) -> None:
    for row in range(len(locations)):
        (x, x_phase), (y, y_phase) = split_location(locations[row, 0]), split_location(locations[row, 1])
        z, z_phase = split_location(locations[row, 2])
        red_green = blue_weight = 0  # two sums in each, 32 bits apart
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    cell = cell_at(bricks, cells, x + i, y + j, z + k)
                    weight = taps[x_phase, i] * taps[y_phase, j] * taps[z_phase, k]
                    red_green += weight * (cell & 255 | (cell & 0xFF00) << 24)
                    blue_weight += weight * (cell >> 16 & 255 | is_occupied(cell) << 32)
        found[row, 3] = blue_weight >> 32
        divisor = np.float32(max(blue_weight >> 32, 1))
        found[row, 0] = np.float32(red_green & _LOW_HALF) / divisor
        found[row, 1] = np.float32(red_green >> 32) / divisor
        found[row, 2] = np.float32(blue_weight & _LOW_HALF) / divisor


@kernel
def _sample_surface(
    bricks: np.ndarray, cells: np.ndarray, locations: np.ndarray, taps: np.ndarray, found: np.ndarray
) -> None:
    for row in range(len(locations)):
        (x, x_phase), (y, y_phase) = split_location(locations[row, 0]), split_location(locations[row, 1])
        z, z_phase = split_location(locations[row, 2])
        total = along_x = along_y = along_z = luma = 0
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    cell = cell_at(bricks, cells, x + i, y + j, z + k)
                    weight = taps[x_phase, i] * taps[y_phase, j] * taps[z_phase, k] * is_occupied(cell)
                    total += weight
                    luma += weight * (2 * (cell & 255) + 5 * (cell >> 8 & 255) + (cell >> 16 & 255))  # in eighths
                    along_x, along_y, along_z = along_x + weight * i, along_y + weight * j, along_z + weight * k
        share = 1 / max(total, 1)
        found[row, 0] = along_x * share + x - locations[row, 0] / PHASES
        found[row, 1] = along_y * share + y - locations[row, 1] / PHASES
        found[row, 2] = along_z * share + z - locations[row, 2] / PHASES
        found[row, 3], found[row, 4] = luma * share / 8, total
