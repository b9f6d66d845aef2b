"""What the encoder of one frame takes from the frame before, and hands to the next."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder
from pcac_plugin.container.header import Coder, Header
from pcac_plugin.model.cloud import Cloud, concatenate
from pcac_plugin.model.options import Options
from pcac_plugin.pipeline.codec import Encoded, Origin
from pcac_plugin.runtime import lazy


class FramePrediction:
    """For writing one cloud. By default it stands alone.

    previous: the frame that it may be predicted from, as a reader gets it.
    gathers: to keep the points as a reader will get them, which spares the next frame's encoder from decoding them.
    """

    def __init__(self, previous: Cloud | None = None, gathers: bool = False) -> None:
        self.previous, self.gathers = previous, gathers
        self._first_row, self._gathered = 0, list[Cloud]()

    def chunk_encoder(self, cloud: Cloud, header: Header, options: Options, sampled: np.ndarray | None) -> ChunkEncoder:
        """For each chunk in turn. One that is `sampled` for an overview cannot give all of its points too."""
        self.gathers &= sampled is None
        sampled = np.arange(len(cloud)) if self.gathers else sampled
        first_row, self._first_row = self._first_row, self._first_row + len(cloud)
        if self.previous is None:
            return ChunkEncoder(cloud, header, options, sampled)
        predicted = lazy.load("pcac_plugin.coders.interframe").PredictedChunkEncoder
        return predicted(cloud, header, options, sampled, self.previous, first_row)

    def add(self, chunk: Encoded, origin: Origin) -> None:
        """Gives up where a reader's order may differ: among interleaved chunks, or in one that was coded anew."""
        self.gathers &= origin.labels is None and all(stream.coder != Coder.EXACT_COLOR for stream in chunk.streams)
        if self.gathers and chunk.sample is not None:
            self._gathered.append(chunk.sample)

    def decoded(self) -> Cloud | None:
        """The whole cloud, if it was gathered."""
        return concatenate(self._gathered) if self.gathers and self._gathered else None
