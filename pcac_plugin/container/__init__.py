"""The bytes of a .pcac file around its coded streams (spec/container.md)."""

from pcac_plugin.container.embedding import read_embedding, write_embedding
from pcac_plugin.container.layout import MAGIC

__all__ = ["MAGIC", "read_embedding", "write_embedding"]
