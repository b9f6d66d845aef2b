"""A kernel's working state as one NumPy record, whose fields are small arrays of fixed shapes.

A kernel gets a single pointer and knows every shape when it is compiled, so named fields cost it nothing.
"""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from pcac_plugin.numerics.memory import aligned_zeros
from pcac_plugin.numerics.simd import LANES

_CACHE_LINE_BYTES = 64


def array(dtype: DTypeLike, *shape: int) -> Any:
    """Declare a field. With no shape, it is a scalar."""
    return np.dtype((dtype, shape))


def per_lane(dtype: DTypeLike, *shape: int) -> Any:
    """Declare a field that has a last axis of lanes."""
    return array(dtype, *shape, LANES)


class WorkingState:
    """A subclass declares its fields, and `zeros` makes a record that has them. Each array starts on a cache line."""

    _dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        fields = {name: kind for name, kind in vars(cls).items() if isinstance(kind, np.dtype)}
        offsets, end = [], 0
        for kind in fields.values():
            offsets.append(end + -end % (_CACHE_LINE_BYTES if kind.shape else kind.alignment))
            end = offsets[-1] + kind.itemsize
        layout: Any = {"names": list(fields), "formats": list(fields.values()), "offsets": offsets}
        scalar = type(cls.__name__, (np.void,), {name: _attribute(name) for name in fields})
        cls._dtype = np.dtype((scalar, np.dtype(layout)))

    @classmethod
    def zeros(cls) -> Self:
        return aligned_zeros((1,), cls._dtype)[0]


def _attribute(name: str) -> property:
    """Python reaches a field by the same spelling as a kernel does."""
    return property(lambda record: record[name], lambda record, value: record.__setitem__(name, value))
