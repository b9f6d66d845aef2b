"""The best effort's way to settle a coder's parameters: change one at a time, code the column, keep what shrinks it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from pcac_plugin.coders.columns import estimates
from pcac_plugin.coders.columns.scene import Context, Scene, Search
from pcac_plugin.coders.columns.trees import GREATEST_GAIN, Guide, Labels, Numbers, Tree
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.numerics.entropy.numbers import ParameterWriter

_WORTH_TRYING = 0.05  # bits a value

Variants = Callable[[Numbers | Labels, Scene], Iterator[Numbers | Labels]]


def refine(tree: Numbers | Labels, scene: Scene) -> Numbers | Labels:
    least = size_bytes(tree, scene)
    if 8 * least > _WORTH_TRYING * scene.layout.count:
        siblings: list[Variants] = [functools.partial(_other_siblings, place=place) for place in (1, 0)]
        variants: Variants
        for variants in (
            _other_searches,
            _other_guides,
            _other_keys,
            *siblings,
            _other_searches,
            _other_starts,
            _other_memories,
        ):
            for variant in list(variants(tree, scene)):
                if (found := size_bytes(variant, scene)) < least:
                    tree, least = variant, found
    return tree


def size_bytes(tree: Tree, scene: Scene) -> int:
    out, marks = ParameterWriter(4096 + 128 * scene.layout.count), scene.marks
    tree.write(out, scene)
    scene.marks = marks
    return len(out.finish())


def _context(tree: Numbers | Labels) -> Context:
    return tree.context if isinstance(tree, Labels) else tree.model.context


def _with_context(tree: Numbers | Labels, context: Context, scene: Scene) -> Numbers | Labels:
    if isinstance(tree, Labels):
        return tree._replace(context=context)
    rows = estimates.sample_rows(scene, context)
    gains = estimates.gains(tree.model.level, [sibling.values[rows] for sibling in scene.siblings(context)])
    return tree._replace(model=tree.model._replace(context=context, gains=gains))


def _other_searches(tree: Numbers | Labels, scene: Scene) -> Iterator[Numbers | Labels]:
    context = _context(tree)
    searches = [Search.ROWS] + [Search.COLUMNS] * bool(context.stride)
    if scene.positions is not None:
        searches.append(Search.SPACE)
    return (_with_context(tree, context._replace(search=each), scene) for each in searches if each != context.search)


def _other_keys(tree: Numbers | Labels, scene: Scene) -> Iterator[Numbers | Labels]:
    """Sensors or flight lines that take turns."""
    context = _context(tree)
    for back, column in enumerate(reversed(scene.columns)):
        if 1 < len(np.unique(sample_of(column.values, 512))) <= 128:
            yield _with_context(tree, context._replace(keys=(back,)), scene)


def _other_siblings(tree: Numbers | Labels, scene: Scene, place: int) -> Iterator[Numbers | Labels]:
    context = _context(tree)
    if isinstance(tree, Labels) or place >= tree.model.guide:  # a guide holds on to its siblings
        for back in range(len(scene.columns)):
            if back not in context.siblings:
                siblings = (*context.siblings[:place], back, *context.siblings[place + 1 :])
                yield _with_context(tree, context._replace(siblings=siblings), scene)


def _other_guides(tree: Numbers | Labels, scene: Scene) -> Iterator[Numbers | Labels]:
    if isinstance(tree, Numbers) and scene.positions is None and tree.model.guide != Guide.SPHERE:
        guides = list(Guide)[: len(tree.model.context.siblings) + 1]
        yield from (tree._replace(model=tree.model._replace(guide=each)) for each in guides if each != tree.model.guide)


def _other_starts(tree: Numbers | Labels, scene: Scene) -> Iterator[Numbers | Labels]:
    if isinstance(tree, Numbers):
        model = tree.model
        yield tree._replace(model=model._replace(strides=not model.strides))
        if model.gains:
            yield tree._replace(model=model._replace(gains=tuple(min(gain + 3, GREATEST_GAIN) for gain in model.gains)))


def _other_memories(tree: Numbers | Labels, scene: Scene) -> Iterator[Numbers | Labels]:
    if isinstance(tree, Numbers):
        memories = (memory for memory in (0, 2, 3, 4, 6) if memory != tree.model.memory)
        yield from (tree._replace(model=tree.model._replace(memory=memory)) for memory in memories)
