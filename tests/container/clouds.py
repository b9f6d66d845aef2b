"""Clouds, comparisons and file surgery for the container's tests."""

import io
import struct

import numpy as np

import pcac_plugin as pcac
from pcac_plugin.container import layout
from pcac_plugin.container.scan import scan_files
from pcac_plugin.container.source import Source
from pcac_plugin.model.cloud import arrays_of, rows


def scattered(count, seed=0, metadata=None):
    """Points in a spatially random order, each with its index as "id"."""
    random = np.random.default_rng(seed)
    positions = (random.integers(0, [4000, 4000, 50], (count, 3)) / 4).astype(np.float32)
    colors = (positions[:, [0, 1, 0]] / 5 + random.integers(0, 4, (count, 3))).astype(np.uint8)
    return pcac.Cloud(positions, {"colors": colors, "id": np.arange(count, dtype=np.int32)}, metadata)


def scanned(count, seed=0, metadata=None):
    """The same in order of x, so that runs are compact."""
    cloud = scattered(count, seed)
    cloud = rows(cloud, np.argsort(cloud.positions[:, 0], kind="stable"))
    return pcac.Cloud(cloud.positions, cloud.attributes | {"id": np.arange(count, dtype=np.int32)}, metadata)


def mesh(count, make=scattered):
    corners = (np.arange(count)[:, None] + [0, 1, 2]) % count
    faces = {"vertex_indices": corners.astype(np.int32), "tag": np.arange(count, dtype=np.int32)}
    return make(count, metadata={"elements": {"face": faces}})


def corner_ids(cloud):
    return cloud.attributes["id"][cloud.metadata["elements"]["face"]["vertex_indices"]]


def by_id(cloud):
    return rows(cloud, np.argsort(cloud.attributes["id"]))


def exact(value):
    """A form of a value that is equal only if every type and bit is."""
    match value:
        case np.ndarray() | np.generic():
            return type(value), value.dtype.str, value.shape, value.tobytes()
        case float():
            return float, struct.pack("d", value)
        case dict():
            return dict, [(exact(key), exact(item)) for key, item in value.items()]
        case list() | tuple():
            return type(value), [exact(item) for item in value]
    return type(value), value


def assert_same_points(found, expected):
    assert list(found.attributes) == list(expected.attributes)
    for name, a, b in zip(("positions", *found.attributes), arrays_of(found), arrays_of(expected), strict=True):
        same = exact(a) == exact(b)
        assert same, f"{name} differs"


def write_in_batches(file, cloud, size, **options):
    with pcac.open(file, "w", **options) as writer:
        for start in range(0, len(cloud), size):
            batch = rows(cloud, slice(start, start + size))
            batch.metadata = cloud.metadata
            writer.write(batch)


def places(data, tag=None):
    return [place for place in scan_files(Source(io.BytesIO(data)))[0][1] if tag in (None, place.tag)]


def damaged(data, *offsets):
    changed = bytearray(data)
    for offset in offsets:
        changed[offset] ^= 0x10
    return bytes(changed)


def parts_of(data):
    """(tag, payload) of each part."""
    return [(place.tag, place.read(Source(io.BytesIO(data)))) for place in places(data)]


def assemble(parts):
    """A file of these parts with right checksums, whatever their payloads say."""
    return layout.SIGNATURE + b"".join(layout.build_part(*part) for part in parts)


def edited(data, tag, structure, change):
    """The file after `change` has altered every parsed `tag` part, with checksums and the index's sizes mended."""
    parts = parts_of(data)
    for at, (found, payload) in enumerate(parts):
        if found == tag:
            parsed = structure.parse(payload)
            change(parsed)
            parts[at] = tag, structure.build(parsed)
    return assemble(parts if tag == layout.INDEX else with_sizes_mended(parts))


def with_sizes_mended(parts):
    index = layout.Index.parse(parts[-1][1])
    for entry, part in zip(index.entries, parts[-1 - len(index.entries) : -1], strict=True):
        entry.part_bytes = len(layout.build_part(*part))
    index.body_bytes = sum(entry.part_bytes for entry in index.entries)
    return [*parts[:-1], (layout.INDEX, layout.Index.build(index))]


def with_part(data, tag, payload):
    """The file with one more part before its index."""
    *parts, (_, old) = parts_of(data)
    index = layout.Index.parse(old)
    index.entries.append({"tag": tag, "part_bytes": 0, "chunks": None, "count": None, "bounds": None})
    return assemble(with_sizes_mended([*parts, (tag, payload), (layout.INDEX, layout.Index.build(index))]))


class Counting(io.BytesIO):
    """A file that counts what is read from it."""

    bytes_read = 0

    def read(self, size=-1):
        data = super().read(size)
        self.bytes_read += len(data)
        return data
