"""A shape embedding: the small optional part at the head of a file."""

from __future__ import annotations

from pcac_plugin.container import layout
from pcac_plugin.container.index import leading_parts, read_contents
from pcac_plugin.container.source import File, opened
from pcac_plugin.model.embedding import is_embedding
from pcac_plugin.runtime.atomic import FilePath, replacing

_COPY_BYTES = 1 << 22


def build_embedding_part(embedding: dict[str, bytes]) -> bytes:
    return layout.build_part(layout.EMBEDDING, layout.build(layout.Embedding, embedding))


def parse_embedding(payload: bytes) -> dict[str, bytes]:
    parsed = layout.parse(layout.Embedding, payload, "the embedding")
    return {"model": parsed.model, "code": parsed.code}


def read_embedding(file: File) -> dict[str, bytes] | None:
    """What the file holds as metadata["embedding"], or None. Nothing after it or the header is read."""
    with opened(file) as source:
        for part in leading_parts(source):
            if part.tag == layout.EMBEDDING:
                return parse_embedding(part.payload)
    return None


def write_embedding(path: FilePath, embedding: dict[str, bytes] | None) -> None:
    """Give a file this embedding, in place of any other or, for None, remove it. The points are copied as they are."""
    if embedding is not None and not is_embedding(embedding):
        raise ValueError('an embedding is {"model": bytes, "code": bytes}')
    with replacing(path) as file, opened(path) as source:
        read_contents(source)
        *before, head = leading_parts(source)
        file.write(layout.SIGNATURE)
        if embedding is not None:
            file.write(build_embedding_part(embedding))
        file.writelines(layout.build_part(part.tag, part.payload) for part in before if part.tag != layout.EMBEDDING)
        file.writelines(source.read(at, _COPY_BYTES) for at in range(head.offset, source.size_bytes, _COPY_BYTES))
