"""Finding similar clouds from the heads of .pcac files. PyTorch loads only if the query has to be embedded."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcac_plugin.model.errors import PcacError
from pcac_plugin.runtime import lazy
from pcac_plugin.shapes.embedding import Embedding, model_hash, similarity, stored_embedding
from pcac_plugin.shapes.files import FilePath, files_under, is_pcac

if TYPE_CHECKING:
    from pcac_plugin.shapes.inputs import CloudLike
    from pcac_plugin.shapes.model import Model
    from pcac_plugin.shapes.operations import ModelLike
    from pcac_plugin.shapes.sampling import Up


class SearchMatch(NamedTuple):
    path: str
    similarity: float  # the cosine between embeddings: 1 for the same shape


@dataclass
class SearchResults:
    """The best matches, best first, and the files that could not be compared."""

    matches: list[SearchMatch] = field(default_factory=list)
    compared: int = 0
    without_embedding: list[str] = field(default_factory=list)
    other_model: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def search(
    query: CloudLike | Embedding, folder: FilePath, count: int = 10, model: ModelLike = None, *, up: Up | None = None
) -> SearchResults:
    """The `count` .pcac files in and below a folder whose stored embeddings are most like the query's.

    Only embeddings of the query's model are compared. The query's own file is not a match.
    """
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}")
    files = files_under(folder, (".pcac",))
    wanted, results = _embedding_of(query, model, up), SearchResults()
    own = os.stat(query) if is_pcac(query) and os.path.exists(query) else None
    paths, vectors = [], []
    for path in files:
        try:
            found = stored_embedding(path)
        except (PcacError, OSError) as error:
            results.errors.append(str(error))
            continue
        if found is None:
            results.without_embedding.append(path)
        elif found.space != wanted.space:
            results.other_model.append(path)
        elif own is None or not os.path.samestat(os.stat(path), own):
            paths.append(path)
            vectors.append(found.vector)
    scores = similarity(np.reshape(vectors, (-1, len(wanted.vector))), wanted.vector[None])[:, 0]
    results.matches = [SearchMatch(paths[at], float(scores[at])) for at in np.argsort(-scores, kind="stable")[:count]]
    results.compared = len(paths)
    return results


def _embedding_of(query: CloudLike | Embedding, model: ModelLike, up: Up | None) -> Embedding:
    """The query's stored embedding, unless it has none, or another model or upward axis is asked for."""
    if isinstance(query, Embedding):
        if up not in (None, query.frame.up):
            raise ValueError(f"the query was embedded with {query.frame.up} up, not {up}")
        return query
    stored = stored_embedding(query) if is_pcac(query) else None
    if stored is not None and up in (None, stored.frame.up) and (model is None or stored.model == _hash_of(model)):
        return stored
    return lazy.load("pcac_plugin.shapes.operations", extra="shapes").describe(query, model, up=up)


def _hash_of(model: Model | FilePath) -> bytes:
    return model_hash(model) if isinstance(model, str | os.PathLike) else model.hash
