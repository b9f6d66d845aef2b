"""A chunk that is predicted from the previous frame: by motion, or by the same rows (spec/frames.md, "Prediction")."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pcac_plugin.coders.chunk import ChunkEncoder, CodedChunk, decode_chunk
from pcac_plugin.coders.difference import Difference, Restorer, subtract
from pcac_plugin.container.header import PREDICTING_CODERS, Coder, Header, Stream
from pcac_plugin.model.cloud import Cloud, arrays_of
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.runtime import lazy

_STREAM_BYTES = 4  # what the container adds for each stream
_WORTH_ANOTHER_TRY = 0.01  # of a chunk's bytes, lost by fields that were better off without their differences


class PredictedChunkEncoder(ChunkEncoder):
    """Uses the previous frame, as a reader will have it, where that pays. The chunk begins at `first_row`."""

    def __init__(
        self,
        cloud: Cloud,
        header: Header,
        options: Options,
        sampled: np.ndarray | None,
        previous: Cloud,
        first_row: int,
    ) -> None:
        super().__init__(cloud, header, options, sampled)
        self._previous, self._first_row = previous, first_row

    def exact_fields(self) -> tuple[CodedChunk, Cloud]:
        if self._exact is None:
            self._exact = self._with_motion() or self._with_differences()
        return self._exact

    def _with_header(self, header: Header) -> ChunkEncoder:
        header = dataclasses.replace(header, motion=None)
        return PredictedChunkEncoder(self.cloud, header, self.options, None, self._previous, self._first_row)

    def _with_motion(self) -> tuple[CodedChunk, Cloud] | None:
        if not self.options.effort_settings.learned:
            return None
        planning = lazy.load("pcac_plugin.coders.motion.planning")
        if (motion := planning.plan_motion(self.cloud, self._previous, self.header)) is None:
            return None
        self.header = dataclasses.replace(self.header, motion=motion)
        (streams, order), cloud = super().exact_fields()
        if motion.predicts_colors or any(stream.coder in (Coder.OCTREE, Coder.UPSAMPLING) for stream in streams):
            streams = [Stream(0, Coder.MOTION, motion.build()), *streams]
        return CodedChunk(streams, order), cloud

    def _with_differences(self) -> tuple[CodedChunk, Cloud]:
        plain, cloud = super().exact_fields()
        differences = self._promising_differences() if self.options.keep_order else {}
        if not differences:
            return plain, cloud
        candidates = [plain, self._encode_differences(differences)]
        gains = {field: plain.field_bytes(field) - candidates[1].field_bytes(field) for field in differences}
        winners = {field: differences[field] for field, gain in gains.items() if gain > 0}
        if winners and sum(min(gain, 0) for gain in gains.values()) < -_WORTH_ANOTHER_TRY * plain.size_bytes:
            candidates.append(self._encode_differences(winners))
        return min(candidates, key=lambda coded: coded.size_bytes + _STREAM_BYTES * len(coded.streams)), cloud

    def _promising_differences(self) -> dict[int, Difference]:
        width, found = self.cloud.metadata.get("grid", [0])[0], {}
        for field, values in enumerate(arrays_of(self.cloud)):
            if _may_differ(self.header, field):
                found[field] = subtract(values, _same_field(self._previous, self.header, field), self._first_row, width)
        return {field: difference for field, difference in found.items() if difference is not None}

    def _encode_differences(self, differences: Mapping[int, Difference]) -> CodedChunk:
        fields, arrays = list(self.header.fields), arrays_of(self.cloud)
        for field, (values, _) in differences.items():
            fields[field], arrays[field] = fields[field]._replace(dtype=values.dtype.str), values
        cloud = Cloud(arrays[0], dict(zip(self.cloud.attributes, arrays[1:], strict=True)), self.cloud.metadata)
        header = dataclasses.replace(self.header, fields=tuple(fields))
        streams = ChunkEncoder(cloud, header, self.options).exact_fields()[0].streams
        streams += [Stream(field, Coder.DIFFERENCE, stream) for field, (_, stream) in differences.items()]
        return CodedChunk(sorted(streams, key=lambda stream: stream.field), None)


def decode_predicted_chunk(
    streams: Sequence[Stream], count: int, header: Header, wanted: Collection[str], previous: Cloud | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """As `decode_chunk`."""
    found = [stream for stream in streams if stream.coder in PREDICTING_CODERS]
    if previous is None:
        raise CorruptError("it is predicted from a previous frame, but there is none")
    if len({stream.field for stream in found}) < len(found):
        raise CorruptError("a field is predicted twice")
    fields, restorers, motion = list(header.fields), {}, None
    for field, coder, data in found:
        if coder == Coder.DIFFERENCE and _may_differ(header, field):
            restorers[field] = Restorer(data, fields[field], _same_field(previous, header, field), count)
            fields[field] = restorers[field].coded_field
        elif coder == Coder.MOTION and field == 0:
            motion = lazy.load("pcac_plugin.coders.motion.prediction").Motion.parse(data, previous, count)
        else:
            raise CorruptError(f"field {field} cannot have a stream of coder {coder}")
    others = [stream for stream in streams if stream.coder not in PREDICTING_CODERS]
    coded_header = dataclasses.replace(header, fields=tuple(fields), motion=motion)
    positions, attributes = decode_chunk(others, count, coded_header, wanted)
    for field, restorer in restorers.items():
        if field == 0:
            positions = restorer.restore(positions)
        elif (name := fields[field].name) in attributes:
            attributes[name] = restorer.restore(attributes[name])
    return positions, attributes


def _may_differ(header: Header, field: int) -> bool:
    """Lossy colours have no differences, and they need the true positions."""
    return header.lossy is None or field not in (0, header.lossy_field)


def _same_field(previous: Cloud, header: Header, field: int) -> np.ndarray | None:
    return previous.attributes.get(header.fields[field].name) if field else previous.positions
