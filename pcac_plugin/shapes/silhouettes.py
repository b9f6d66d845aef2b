"""What the image encoder sees: an outline, cropped and scaled, so that lighting, texture and framing do not matter."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from pcac_plugin.model.errors import CorruptError
from pcac_plugin.shapes.files import FilePath
from pcac_plugin.shapes.sampling import turn

SIDE = 48

_MARGIN = 2
_WORKING_SIDE = 256
_LEAST_CONTRAST = 24  # of 255, between object and background


def project(points: np.ndarray, azimuth: float, elevation: float) -> np.ndarray:
    """Right, up and depth of (N, 3) points for a camera that, at zero radians, looks along +y with z up."""
    x, y, z = turn(points, -azimuth).T
    cos, sin = np.cos(elevation), np.sin(elevation)
    return np.stack([x, z * cos + y * sin, y * cos - z * sin], axis=1)


def random_view(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The silhouette of a shape from any side and a little above, in mild perspective."""
    view = project(shape, rng.uniform(0, 2 * np.pi), rng.uniform(0, 0.7))
    return _rasterize(view[:, :2] / (1 + rng.uniform(0, 0.3) * view[:, 2:]))


def read_image(path: FilePath) -> Image.Image:
    with open(path, "rb") as file:
        try:
            return ImageOps.exif_transpose(Image.open(file))
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise CorruptError("not a picture that Pillow can read, or a damaged one") from error


def thumbnail(image: Image.Image) -> np.ndarray:
    """8-bit RGBA pixels, 256 on the longer side."""
    if image.mode.startswith("I"):  # Pillow clips 16-bit grey when it converts
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(ImageOps.contain(image.convert("RGBA"), (_WORKING_SIDE, _WORKING_SIDE)))


def silhouette_of(image: Image.Image) -> np.ndarray:
    """The silhouette of one object on a transparent or plain background."""
    pixels = thumbnail(image).astype(np.int16)
    rows, columns = np.nonzero(_without_specks(_foreground(pixels)))
    if len(rows) < 16:
        raise ValueError("no object stands out from the background")
    corners = np.array([(0, 0), (0, 0.5), (0.5, 0), (0.5, 0.5)])  # so that a small object still fills its cells
    return _rasterize((np.stack([columns, -rows], axis=1)[:, None] + corners).reshape(-1, 2))


def _foreground(pixels: np.ndarray) -> np.ndarray:
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    if (border[:, 3] < 128).mean() > 0.1:
        return pixels[..., 3] >= 128
    background = np.median(border, axis=0)
    noise = np.quantile(np.abs(border - background).max(axis=1), 0.75)
    if noise > 2 * _LEAST_CONTRAST:
        raise ValueError("the background must be plain or transparent, with a margin around the object")
    return np.abs(pixels - background).max(axis=2) > max(_LEAST_CONTRAST, 2 * noise)


def _without_specks(mask: np.ndarray) -> np.ndarray:
    regions, _ = ndimage.label(ndimage.binary_dilation(mask, iterations=3))
    sizes = np.bincount(regions[mask], minlength=regions.max() + 1)
    return mask & (sizes[regions] >= 0.02 * sizes.max())


def _rasterize(points: np.ndarray) -> np.ndarray:
    """Fit (N, 2) points, y up, to a (48, 48) float32 mask, and close the gaps between them."""
    low, high = points.min(axis=0), points.max(axis=0)
    scale = (SIDE - 2 * _MARGIN - 1) / max((high - low).max(), 1e-9)
    columns, rows = ((points - (low + high) / 2) * (scale, -scale) + SIDE / 2).astype(int).T
    mask = np.zeros((SIDE, SIDE), np.float32)
    mask[rows, columns] = 1
    return ndimage.grey_closing(mask, size=3)
