"""`functools.cached_property` without a lock, as it is from Python 3.12.

In 3.11 all instances of a class share one lock. Threads then take turns, and a child that is forked while another
thread holds it waits for ever.
"""

from __future__ import annotations

import functools
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self.attrname] = self.func(instance)
        return value
