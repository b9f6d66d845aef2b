"""What the image encoder sees: an outline, cropped and scaled, so that lighting, texture and framing do not matter."""

from __future__ import annotations

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from pcac_plugin.model.errors import CorruptError
from pcac_plugin.shapes.batches import randomly_viewed, uniform
from pcac_plugin.shapes.files import FilePath

SIDE = 48

_MARGIN = 2
_WORKING_SIDE = 256
_LEAST_CONTRAST = 24  # of 255, between object and background


def random_silhouettes(shapes: Tensor) -> Tensor:
    """The silhouettes of a batch of shapes, each from any side and a little above, in mild perspective."""
    views = randomly_viewed(shapes)
    return _rasterize(views[..., :2] / (1 + uniform(0, 0.3, shapes, 1, 1) * views[..., 2:]))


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
    points = np.stack([columns, -rows], axis=1)[:, None] + corners
    return _rasterize(torch.from_numpy(points).float().reshape(1, -1, 2))[0].numpy()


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


def _rasterize(points: Tensor) -> Tensor:
    """Fit each of a batch of (N, 2) points, y up, to a (48, 48) mask, and close the gaps between them."""
    low, high = points.amin(1, keepdim=True), points.amax(1, keepdim=True)
    scale = (SIDE - 2 * _MARGIN - 1) / (high - low).amax(2, keepdim=True).clamp(min=1e-9)
    x, y = ((points - (low + high) / 2) * scale).unbind(2)
    pixels = (SIDE / 2 - y).long() * SIDE + (SIDE / 2 + x).long()
    masks = points.new_zeros(len(points), SIDE * SIDE).scatter(1, pixels, 1.0).unflatten(1, (SIDE, SIDE))
    grown = functional.max_pool2d(masks, 3, stride=1, padding=1)
    return -functional.max_pool2d(-grown, 3, stride=1, padding=1)
