"""Make an array of metadata, such as a mesh's faces, easy to deflate: differences, then byte planes."""

from __future__ import annotations

import numpy as np

from pcac_plugin.container.deflate import deflate

_DISTANCES = (0, 1, 2, 3, 4, 6)  # to the value that predicts; triangles and quads repeat at these
_FEW_VALUES, _SAMPLE_VALUES = 64, 12_000


def filter_array(array: np.ndarray) -> tuple[int, list[bytes]]:
    """The distance that suits the array (0 for no differences), and its planes."""
    flat = np.ascontiguousarray(array).reshape(-1)
    distance = 0
    if flat.dtype.kind in "iu" and len(flat) > _FEW_VALUES:
        sample = flat[max(len(flat) - _SAMPLE_VALUES, 0) // 2 :][:_SAMPLE_VALUES]
        distance = min(_DISTANCES, key=lambda distance: len(deflate(_planes(sample, distance))))
    return distance, _planes(flat, distance)


def restore_array(planes: bytes, dtype: np.dtype, distance: int) -> np.ndarray:
    """The flat array. Raises ValueError if the distance cannot apply."""
    flat = np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1).T.copy().reshape(-1).view(dtype)
    if dtype.kind == "U" and np.any(flat.view(dtype.str[0] + "u4") > 0x10FFFF):
        raise ValueError("an array of text holds no text")
    if distance == 0:
        return flat
    if dtype.kind not in "iu" or not 0 < distance <= len(flat):
        raise ValueError(f"an array of {len(flat)} {dtype} cannot have differences at distance {distance}")
    folded = flat.view(f"<u{dtype.itemsize}")
    differences = np.pad((folded >> 1) ^ -(folded & 1), (0, -len(flat) % distance))
    return differences.reshape(-1, distance).cumsum(axis=0, dtype=folded.dtype.type).ravel()[: len(flat)].astype(dtype)


def _planes(flat: np.ndarray, distance: int) -> list[bytes]:
    if distance:
        differences = flat.astype(f"i{flat.itemsize}")
        differences[distance:] -= differences[:-distance].copy()
        flat = ((differences << 1) ^ (differences >> 8 * flat.itemsize - 1)).astype(f"<u{flat.itemsize}")
    planes = flat.view(np.uint8).reshape(-1, flat.itemsize).T
    return [plane.tobytes() for plane in planes] if flat.itemsize <= 8 else [planes.tobytes()]
