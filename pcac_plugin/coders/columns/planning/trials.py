"""The best effort's way to settle a coder's parameters: change one at a time, code the column, keep what shrinks it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from pcac_plugin.coders.columns.context import FieldContext, Search, Template
from pcac_plugin.coders.columns.parameters import ParameterWriter
from pcac_plugin.coders.columns.planning import estimates
from pcac_plugin.coders.columns.settings import GREATEST_GAIN, Guide
from pcac_plugin.coders.columns.trees import Labels, Numbers, Tree
from pcac_plugin.coders.integers.sampling import sample_of

_WORTH_TRYING = 0.05  # bits a value; cheaper columns are left as they are
_LOCAL_MEMORIES = (0, 2, 3, 4, 6)
_GAIN_BOOST = 3  # octaves; a larger gain makes the regression trust a reference sooner
_MOST_KEY_VALUES = 128  # the lasers of the largest LiDARs
_SPARE_BYTES, _MOST_ROW_BYTES = 4096, 128  # more than any tree takes

Leaf = Numbers | Labels
Variants = Callable[[Leaf, FieldContext], Iterator[Leaf]]


def refine(tree: Leaf, context: FieldContext) -> Leaf:
    """The same values, with the parameters that code them smallest."""
    least = size_bytes(tree, context)
    if 8 * least > _WORTH_TRYING * context.count:
        references: list[Variants] = [functools.partial(_other_references, place=place) for place in (1, 0)]
        variants: Variants
        for variants in (
            _other_searches,
            _other_guides,
            _other_keys,
            *references,
            _other_searches,
            _other_starts,
            _other_memories,
        ):
            for variant in list(variants(tree, context)):
                if (found := size_bytes(variant, context)) < least:
                    tree, least = variant, found
    return tree


def size_bytes(tree: Tree, context: FieldContext) -> int:
    out, output = ParameterWriter(_SPARE_BYTES + _MOST_ROW_BYTES * context.count), context.output
    tree.write(out, context)
    context.output = output
    return len(out.finish())


def _template(tree: Leaf) -> Template:
    return tree.template if isinstance(tree, Labels) else tree.settings.template


def _with_template(tree: Leaf, template: Template, context: FieldContext) -> Leaf:
    if isinstance(tree, Labels):
        return tree._replace(template=template)
    rows = estimates.sample_rows(context, template)
    gains = estimates.gains(
        tree.settings.log_scale, [reference.values[rows] for reference in context.references(template)]
    )
    return tree._replace(settings=tree.settings._replace(template=template, gains=gains))


def _other_searches(tree: Leaf, context: FieldContext) -> Iterator[Leaf]:
    template = _template(tree)
    searches = [Search.ALONG_LINE] + [Search.ACROSS_LINES] * bool(template.stride)
    if context.positions is not None:
        searches.append(Search.SPACE)
    return (
        _with_template(tree, template._replace(search=each), context) for each in searches if each != template.search
    )


def _other_keys(tree: Leaf, context: FieldContext) -> Iterator[Leaf]:
    """Sensors or flight lines whose points alternate."""
    template = _template(tree)
    for back, column in enumerate(reversed(context.columns)):
        if 1 < len(np.unique(sample_of(column.values, 4 * _MOST_KEY_VALUES))) <= _MOST_KEY_VALUES:
            yield _with_template(tree, template._replace(keys=(back,)), context)


def _other_references(tree: Leaf, context: FieldContext, place: int) -> Iterator[Leaf]:
    template = _template(tree)
    if isinstance(tree, Labels) or place >= tree.settings.guide:  # a guide holds on to its references
        for back in range(len(context.columns)):
            if back not in template.references:
                references = (*template.references[:place], back, *template.references[place + 1 :])
                yield _with_template(tree, template._replace(references=references), context)


def _other_guides(tree: Leaf, context: FieldContext) -> Iterator[Leaf]:
    if isinstance(tree, Numbers) and context.positions is None and tree.settings.guide != Guide.SPHERE:
        guides = list(Guide)[: len(tree.settings.template.references) + 1]
        yield from (
            tree._replace(settings=tree.settings._replace(guide=each)) for each in guides if each != tree.settings.guide
        )


def _other_starts(tree: Leaf, context: FieldContext) -> Iterator[Leaf]:
    if isinstance(tree, Numbers):
        settings = tree.settings
        yield tree._replace(settings=settings._replace(extrapolates=not settings.extrapolates))
        if settings.gains:
            yield tree._replace(
                settings=settings._replace(
                    gains=tuple(min(gain + _GAIN_BOOST, GREATEST_GAIN) for gain in settings.gains)
                )
            )


def _other_memories(tree: Leaf, context: FieldContext) -> Iterator[Leaf]:
    if isinstance(tree, Numbers):
        memories = (memory for memory in _LOCAL_MEMORIES if memory != tree.settings.local_memory)
        yield from (tree._replace(settings=tree.settings._replace(local_memory=memory)) for memory in memories)
