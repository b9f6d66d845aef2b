"""Arrays inside another coder's stream, each coded as the one attribute of a chunk of its own (spec/camera.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders import table
from pcac_plugin.coders.planes.wire import ItemReader, ItemWriter
from pcac_plugin.container.header import Field, Header, Stream
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options

_MOST_STREAMS = 2
_NAME = "values"
_QUICKEST = Options(effort="instant")


class NestingWriter(ItemWriter):
    def __init__(self, header: Header, options: Options) -> None:
        super().__init__()
        self._header, self._options = header, options

    def array(self, values: np.ndarray, positions: np.ndarray | None = None) -> None:
        """`positions` say which values are neighbours."""
        self._write(values, positions, self._options)

    def noise(self, values: np.ndarray) -> None:
        """An array that nothing predicts, so that the quickest coder does as well as any."""
        self._write(values, None, _QUICKEST)

    def runs(self, indices: np.ndarray) -> None:
        """Each run of consecutive numbers as how many it skips, and its length."""
        starts = np.concatenate([[0], (indices[1:] != indices[:-1] + 1).nonzero()[0] + 1])
        runs = np.empty((len(starts), 2), "<i4")
        runs[:, 0] = np.diff(indices.take(starts) - starts, prepend=0)
        runs[:, 1] = np.diff(starts, append=len(indices))
        self.number(len(runs))
        self.array(runs)

    def _write(self, values: np.ndarray, positions: np.ndarray | None, options: Options) -> None:
        header = _header_for(self._header, values.shape, values.dtype)
        cloud = Cloud(_nowhere(len(values)) if positions is None else positions, {_NAME: values})
        coder = table.CODERS[options.effort_settings.exact_coder].start(header, len(values))
        streams = coder.encode(1, cloud, options).streams
        self.number(len(streams))
        for stream in streams:
            self.number(stream.coder)
            self.number(len(stream.data))
            self.plane(np.frombuffer(stream.data, np.uint8), may_shrink=False)


class NestingReader(ItemReader):
    def __init__(self, data: bytes, header: Header) -> None:
        super().__init__(data)
        self._header, self._size_bytes = header, len(data)

    def array(self, shape: tuple[int, ...], dtype: np.dtype | str, positions: np.ndarray | None = None) -> np.ndarray:
        header = _header_for(self._header, shape, np.dtype(dtype))
        streams = [self._stream() for _ in range(self.number("the number of an array's streams", _MOST_STREAMS))]
        coder = table.plain_row_for_streams(header, 1, streams).start(header, shape[0])
        coder.needs(1, streams)  # refuses any, since no attribute comes before
        return coder.decode(1, streams, _nowhere(shape[0]) if positions is None else positions)

    def runs(self, count: int, limit: int) -> np.ndarray:
        """`count` int32, each from 0 and below `limit`."""
        skips, lengths = self.array((self.number("the number of runs", count, 1), 2), "<i4").T.astype(np.int64)
        skipped = skips.cumsum()
        ends = skipped + lengths.cumsum()
        if lengths.min() < 1 or lengths.sum() != count or (ends - lengths).min() < 0 or ends.max() > limit:
            raise CorruptError(f"an image's runs do not give {count:,} numbers below {limit:,}")
        indices = skipped.astype(np.int32).repeat(lengths)
        indices += np.arange(count, dtype=np.int32)
        return indices

    def _stream(self) -> Stream:
        coder = self.number("a coder")
        return Stream(1, coder, self.plane(self.number("the size of a stream", self._size_bytes)).tobytes())


def _header_for(outer: Header, shape: tuple[int, ...], dtype: np.dtype) -> Header:
    fields = Field("positions", "<f4", (3,)), Field(_NAME, dtype.str, shape[1:])
    return Header(fields, outer.color_range, outer.model, keep_order=True)


def _nowhere(count: int) -> np.ndarray:
    return np.zeros((count, 3), np.float32)
