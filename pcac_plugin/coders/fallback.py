"""Exact colours where they are smaller than lossy ones, as palettes, computed colours and tiny steps can be."""

from __future__ import annotations

import dataclasses

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder, CodedChunk
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.container.header import LossyColor
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import rows

_PATCHES, _PATCH_POINTS = 2, 1024
_SAMPLE_OVERHEAD_BYTES = 100  # parameters and learning, which a whole chunk pays only once
_SAMPLE_EXCESS = 2.5  # a whole chunk at full effort is seldom this many times cheaper a point than its sample
_PALETTE_SHARE = 0.125  # of a sample's colours that are distinct; a palette's sample is mostly the cost of its table


def smaller_of_lossy_and_exact(chunk: ChunkEncoder, lossy: LossyColor) -> CodedChunk:
    coded = chunk.encode(lossy)
    if lossy.profile == "rounded":  # its stream can hold exact colours too, so its coder has chosen already
        return coded
    if not _exact_may_win(chunk, coded.field_bytes(chunk.header.lossy_field)):
        return coded
    return min(chunk.encode_without_loss(), coded, key=lambda candidate: candidate.size_bytes)


def _exact_may_win(chunk: ChunkEncoder, lossy_bytes: int) -> bool:
    """Judged by a quick exact coding of two small patches."""
    cloud, count = chunk.cloud, len(chunk.cloud)
    if count <= 2 * _PATCHES * _PATCH_POINTS or _is_palette(cloud.attributes["colors"]):
        return True
    with np.errstate(all="ignore"):
        sample = rows(cloud, sample_patches(as_float64(cloud.positions), _PATCHES, _PATCH_POINTS))
    options = dataclasses.replace(chunk.options, keep_order=True, effort=chunk.options.effort_settings.estimator)
    coded = ChunkEncoder(sample, dataclasses.replace(chunk.header, motion=None), options).encode_without_loss()
    sample_bytes = coded.field_bytes(chunk.header.lossy_field) - _SAMPLE_OVERHEAD_BYTES
    return sample_bytes / len(sample) < _SAMPLE_EXCESS * lossy_bytes / count


def _is_palette(colors: np.ndarray) -> bool:
    sample = colors[:: len(colors) // _PATCH_POINTS + 1]
    return len(set(map(np.ndarray.tobytes, sample))) < _PALETTE_SHARE * len(sample)
