"""overview.md: a sample of a cloud's points."""

from pathlib import Path

import construct as cs

from reference_decoder import chunk, container, models
from reference_decoder.entropy import Array
from reference_decoder.errors import require
from reference_decoder.header import Settings

Overview = cs.Struct(
    count=container.Uint, streams=cs.PrefixedArray(container.Uint, cs.Struct(kind=container.Uint, data=container.Blob))
)


def decode(data: bytes, model_folder: Path = models.PUBLISHED) -> list[tuple[Array, dict[str, Array]]]:
    """The positions and the attributes of each part."""
    parts = list(container.checked_parts(data))
    header = container.read_header(next(part.payload for part in parts if part.tag == b"HEAD"))
    described = [(name, *kind) for name, kind in zip(header.names, header.types, strict=True)]
    shared = header.model, model_folder, header.palette
    exact = Settings(described, header.full_color, 0, None, None, None, None, *shared)
    decoded = []
    for found in (container.parse(Overview, part.payload, "an overview") for part in parts if part.tag == b"over"):
        require(
            1 <= found.count <= 2**19 and found.count * header.point_bytes <= 2**26, "an overview's size is illegal"
        )
        streams = [(*divmod(stream.kind, len(described)), stream.data) for stream in found.streams]
        fields = chunk.decode(streams, found.count, exact, set(range(len(described))))
        decoded.append((fields[0], {name: fields[at] for at, name in enumerate(header.names) if at}))
    return decoded
