"""Many files as one cloud: the tiles of a survey, given as a folder or a list."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Self

from pcac_plugin.api.foreign import ForeignReader, as_suffix, formats, is_foreign
from pcac_plugin.api.merging import TileMerger, check_same_crs
from pcac_plugin.container.source import File, is_local, name_of
from pcac_plugin.container.summary import Info, StreamSize
from pcac_plugin.model.bounds import as_box, union
from pcac_plugin.model.cloud import Cloud, as_names, concatenate, rows
from pcac_plugin.model.errors import CorruptError, PcacError
from pcac_plugin.pipeline import codec, overviews, sampling
from pcac_plugin.pipeline.reader import Batches, Reader
from pcac_plugin.runtime.properties import cached_property

_ALSO_FOR_OTHER_DATA = {".txt", ".csv", ".npy", ".npz"}  # such as notes and labels


def is_many(source: object) -> bool:
    """Whether a user's source is a folder or a list of files."""
    return isinstance(source, list | tuple) or (is_local(source) and os.path.isdir(source))  # type: ignore[arg-type]


@dataclasses.dataclass
class _Tile:
    """What is remembered of a file between its openings, as there may be more than can be open at once."""

    file: File
    name: str
    info: Info
    metadata: dict[str, Any] | CorruptError  # damage matters only if the tile's points are needed

    def touches(self, bounds: Any) -> bool:
        return self.info.count > 0 and (bounds is None or as_box(bounds).touches(self.info.bounds))

    def outline(self) -> Cloud:
        """No points, with the tile's fields, metadata and colour range."""
        if isinstance(self.metadata, CorruptError):
            raise self.metadata
        cloud = codec.allocate(self.info.fields, 0)
        cloud.metadata, cloud.color_range = self.metadata, self.info.color_range
        return cloud


class Tiles:
    """The files of a folder and its subfolders, or of a list, read as a `Reader` reads one.

    Opening reads each .pcac file's header, index and metadata, and any other file's points too. It refuses files whose
    coordinate systems differ.
    """

    def __init__(
        self,
        source: Any,
        *,
        columns: Any = None,
        format: str | None = None,
        threads: int | None = None,
        executor: Executor | None = None,
        max_bytes: float | None = None,
    ) -> None:
        self._open_pcac = functools.partial(Reader, threads=threads, executor=executor, max_bytes=max_bytes)
        self._columns, self._format = columns, format
        self._tiles = [self._inspect(file, number) for number, file in enumerate(_files_of(source, format))]
        if not self._tiles:
            raise PcacError(f"{name_of(source) or 'the list'} holds no point clouds")
        sound = (tile for tile in self._tiles if tile.info.count and isinstance(tile.metadata, dict))
        check_same_crs({tile.name: tile.outline().metadata for tile in sound})

    @property
    def infos(self) -> dict[str, Info]:
        """Each tile's facts, by its name."""
        return {tile.name: tile.info for tile in self._tiles}

    @cached_property
    def info(self) -> Info:
        """The sums and the joint bounds, with the fields of any tile. A setting in which tiles differ is None."""
        infos, stream_bytes = [tile.info for tile in self._tiles], Counter[tuple[str, str]]()
        for field, coder, size_bytes in (stream for info in infos for stream in info.streams):
            stream_bytes[field, coder] += size_bytes
        summed = ("count", "chunks", "size_bytes", "metadata_bytes", "overview_bytes")
        settings = ("precision", "resample", "splat_q", "profile", "q", "r", "alpha", "beta", "psnr", "bpp")
        joint: dict[str, Any] = {name: sum(getattr(info, name) for info in infos) for name in summed}
        joint |= {name: None for name in settings if len({getattr(info, name) for info in infos}) > 1}
        return dataclasses.replace(
            infos[0],
            fields=tuple({field.name: field for info in infos for field in info.fields}.values()),
            bounds=union(info.bounds for info in infos),
            color_range=max(info.color_range for info in infos),
            keep_order=all(info.keep_order for info in infos),
            streams=tuple(StreamSize(*key, size_bytes) for key, size_bytes in stream_bytes.items()),
            **joint,
        )

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return self._merger(self._touching(None), []).metadata

    @cached_property
    def overview_points(self) -> int:
        return sum(
            reader.overview_points for _, reader in self._opened([t for t in self._tiles if t.info.overview_bytes])
        )

    def touching(self, bounds: Any) -> list[str]:
        """The names of the tiles whose bounds touch the box."""
        return [tile.name for tile in self._touching(bounds)]

    def read(
        self, *, bounds: Any = None, attributes: Iterable[str] | None = None, max_points: int | None = None
    ) -> Cloud:
        """One tile's points after another's. The keywords are those of `Reader.read`."""
        names = None if attributes is None else as_names(attributes)
        if max_points is not None:
            return self._read_sample(bounds, names, sampling.check_max_points(max_points))
        batches = list(self.batches(bounds=bounds, attributes=names))
        cloud = concatenate(batches)
        cloud.metadata, cloud.color_range = batches[0].metadata, batches[0].color_range
        return cloud

    def batches(self, *, bounds: Any = None, attributes: Iterable[str] | None = None) -> Batches:
        """What `read` gives, as one or more clouds in order. Each carries the metadata of them all."""
        tiles = self._touching(bounds)
        merger, is_empty = self._merger(tiles, attributes), True
        for _, reader in self._opened(tiles):
            for batch in filter(len, reader.batches(bounds=bounds, attributes=merger.attributes)):
                is_empty = False
                yield batch if len(tiles) == 1 else merger.conform(batch)
        if is_empty:
            yield merger.empty()

    def close(self) -> None:
        """No file stays open, so this only lets a caller treat tiles and a `Reader` alike."""

    def __iter__(self) -> Iterator[Cloud]:
        return self.batches()

    def __len__(self) -> int:
        return self.info.count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, file: File) -> Any:
        is_other = is_foreign(file, self._format)
        return ForeignReader(file, self._columns, self._format) if is_other else self._open_pcac(file)

    def _inspect(self, file: File, number: int) -> _Tile:
        with self._open(file) as reader:
            metadata: dict[str, Any] | CorruptError
            try:
                metadata = reader.metadata
            except CorruptError as error:
                metadata = error
            return _Tile(file, name_of(file) or f"tile {number}", reader.info, metadata)

    def _touching(self, bounds: Any) -> list[_Tile]:
        return [tile for tile in self._tiles if tile.touches(bounds)]

    def _opened(self, tiles: list[_Tile]) -> Iterator[tuple[_Tile, Reader]]:
        for tile in tiles:
            with self._open(tile.file) as reader:
                yield tile, reader

    def _merger(self, tiles: list[_Tile], attributes: Iterable[str] | None) -> TileMerger:
        return TileMerger({tile.name: tile.outline() for tile in tiles or self._tiles[:1]}, attributes)

    def _read_sample(self, bounds: Any, attributes: list[str] | None, max_points: int) -> Cloud:
        tiles = self._touching(bounds)
        count = sum(tile.info.count for tile in tiles)
        with_overview = sum(tile.info.count for tile in tiles if tile.info.overview_bytes)
        if with_overview > count / 2 and overviews.may_suffice(count, max_points):
            cloud = sampling.sample(self._overviews(tiles, bounds, attributes, max_points), max_points)
            if sampling.is_enough(len(cloud), max_points):
                return cloud
        return sampling.sample(self.batches(bounds=bounds, attributes=attributes), max_points)

    def _overviews(self, tiles: list[_Tile], bounds: Any, attributes: list[str] | None, max_points: int) -> Batches:
        """As much of each tile's overview as its share takes. A tile without one is decoded and thinned alike."""
        merger, count = self._merger(tiles, attributes), sum(tile.info.count for tile in tiles)
        merger.metadata = sampling.metadata_of_a_sample(merger.metadata)
        yield merger.empty()
        for tile, reader in self._opened(tiles):
            share = max_points if bounds is not None else -(-max_points * tile.info.count // count)
            parts: Iterable[Cloud]
            if tile.info.overview_bytes:
                parts = sampling.until(share, reader.overview(bounds=bounds, attributes=merger.attributes))
            else:
                parts = map(_thinned, reader.batches(bounds=bounds, attributes=merger.attributes))
            yield from map(merger.conform, parts)


def _thinned(batch: Cloud) -> Cloud:
    thinned = rows(batch, sampling.every(overviews.STRIDE, len(batch)))
    thinned.color_range = batch.color_range
    return thinned


def _files_of(source: Any, format: str | None) -> Iterator[File]:
    """Each file once. Hidden files, such as the ._ companions that macOS leaves, are passed over."""
    seen = set()
    for entry in source if isinstance(source, list | tuple) else [source]:
        for file in _in_folder(Path(os.fsdecode(entry)), format) if is_many(entry) else [entry]:
            if (identity := os.path.realpath(file) if is_local(file) else file) not in seen:
                seen.add(identity)
                yield file


def _in_folder(folder: Path, format: str | None) -> list[Path]:
    """The files with the suffix of `format`. Without one, the .pcac files or, if there are none, the other clouds."""
    found = (path for path in folder.rglob("*") if path.is_file())
    files = sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))

    def ending_in(*suffixes: str) -> list[Path]:
        return [path for path in files if path.name.lower().endswith(suffixes)]

    if format is not None:
        return ending_in(as_suffix(format))
    return ending_in(".pcac") or ending_in(*set(formats().READABLE) - _ALSO_FOR_OTHER_DATA)
