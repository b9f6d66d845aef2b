"""What the tests of the exact path share."""

import numpy as np

import pcac_plugin as pcac


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


def rows_of(cloud):
    arrays = [cloud.positions, *cloud.attributes.values()]
    return sorted(b"".join(array[row : row + 1].tobytes() for array in arrays) for row in range(len(cloud)))


def round_trip(cloud, **options):
    """Check that every bit comes back, and return the size in bits a point."""
    data = pcac.encode(cloud, **options)
    found = pcac.decode(data)
    if options.get("keep_order", True):
        assert_same_bits(found.positions, cloud.positions)
        for name, values in cloud.attributes.items():
            assert_same_bits(found.attributes[name], values)
    else:
        assert rows_of(found) == rows_of(cloud)
    return 8 * len(data) / max(len(cloud), 1)


def walk(count, width=3, step=20, seed=0):
    """Integers that wander by up to `step` a row."""
    return np.random.default_rng(seed).integers(-step, step + 1, (count, width)).cumsum(axis=0)


def shell(radius=24):
    """A dense voxelised sphere in raster order."""
    distances = np.linalg.norm(np.indices((2 * radius + 3,) * 3) - (radius + 1), axis=0)
    return np.argwhere(np.abs(distances - radius) < 0.7)
