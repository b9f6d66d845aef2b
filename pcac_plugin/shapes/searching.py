"""Finding similar clouds from the heads of .pcac files. PyTorch loads only if the query has to be embedded."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcac_plugin.model.errors import PcacError
from pcac_plugin.runtime import lazy
from pcac_plugin.shapes.embedding import Embedding, Space, similarity, stored_embedding
from pcac_plugin.shapes.files import FilePath, files_under, is_pcac
from pcac_plugin.shapes.weights import FIRST_MODEL, model_hash, shipped_models

if TYPE_CHECKING:
    from pcac_plugin.shapes.inputs import CloudLike
    from pcac_plugin.shapes.operations import ModelLike
    from pcac_plugin.shapes.sampling import Up

# Similarities by release 1.0's model, and those by the default model that are as rare among pairs of ModelNet10's
# training shapes. They let one list rank files of both models.
_FIRST_SIMILARITIES = (-1.0, -0.1, 0.07, 0.34, 0.54, 0.66, 0.81, 1.0)
_DEFAULT_SIMILARITIES = (-1.0, -0.11, 0.03, 0.29, 0.5, 0.63, 0.77, 1.0)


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

    A file is compared with the query's embedding by the file's own model, which must be `model` or, if that is None,
    one that ships with the package. The query's own file is not a match.
    """
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}")
    results = SearchResults()
    vectors = _read_vectors(_files_other_than(query, folder), results)
    queries = {embedding.space: embedding for embedding in _query_embeddings(query, model, up, vectors)}
    is_mixed = len(queries.keys() & vectors.keys()) > 1
    matches: list[SearchMatch] = []
    for space, by_path in vectors.items():
        if space not in queries:
            results.other_model += by_path
            continue
        scores = similarity(np.array(list(by_path.values())), queries[space].vector[None])[:, 0]
        if is_mixed and space.model == model_hash(FIRST_MODEL):
            scores = np.interp(scores, _FIRST_SIMILARITIES, _DEFAULT_SIMILARITIES)
        matches += map(SearchMatch, by_path, scores.tolist())
    results.matches, results.compared = sorted(matches, key=lambda match: -match.similarity)[:count], len(matches)
    return results


def _files_other_than(query: object, folder: FilePath) -> list[str]:
    files = files_under(folder, (".pcac",))
    if not (is_pcac(query) and os.path.exists(query)):
        return files
    own = os.stat(query)
    return [path for path in files if not os.path.samestat(os.stat(path), own)]


def _read_vectors(files: list[str], results: SearchResults) -> dict[Space, dict[str, np.ndarray]]:
    """The stored vectors, by space and path. Files that have none are noted in `results`."""
    vectors: dict[Space, dict[str, np.ndarray]] = defaultdict(dict)
    for path in files:
        try:
            found = stored_embedding(path)
        except (PcacError, OSError) as error:
            results.errors.append(str(error))
            continue
        if found is None:
            results.without_embedding.append(path)
        else:
            vectors[found.space][path] = found.vector
    return vectors


def _query_embeddings(
    query: CloudLike | Embedding, model: ModelLike, up: Up | None, spaces: Iterable[Space]
) -> list[Embedding]:
    """The query's embedding by each model that is to be compared. One that its file stores is not computed again."""
    if isinstance(query, Embedding):
        if up not in (None, query.frame.up):
            raise ValueError(f"the query was embedded with {query.frame.up} up, not {up}")
        return [query]
    stored = stored_embedding(query) if is_pcac(query) else None
    if stored is not None and up not in (None, stored.frame.up):
        stored = None
    models: dict[bytes, ModelLike]
    if model is not None:
        models = {model_hash(model) if isinstance(model, str | os.PathLike) else model.hash: model}
    elif stored is not None and stored.model not in shipped_models():
        return [stored]
    else:
        models = {space.model: shipped_models()[space.model] for space in spaces if space.model in shipped_models()}
    if stored is not None and models.keys() <= {stored.model}:
        return [stored]
    describe = lazy.load("pcac_plugin.shapes.operations", extra="shapes").describe
    return [describe(query, each, up=up) for each in models.values() or [None]]
