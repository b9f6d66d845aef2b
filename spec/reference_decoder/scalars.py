"""container.md: the types of numbers, which some streams use too."""

from typing import Any

import construct as cs

from reference_decoder.errors import Corrupt, require


def read_as(structure: cs.Construct, meaning: Any) -> cs.Construct:
    return cs.ExprAdapter(structure, lambda found, _: meaning(found), None)


def _uint(groups: list[int]) -> int:
    require(len(groups) <= 9, "a uint has more than 9 bytes")
    return sum((group & 127) << 7 * at for at, group in enumerate(groups))


def _real(found: cs.Container) -> float:
    s, p = divmod(found.v, 8)
    return found.binary if p >= 6 else float(-(s // 2) if s % 2 else s // 2) / 10.0**p


Uint = read_as(cs.RepeatUntil(lambda byte, groups, _: byte < 128 or len(groups) > 9, cs.Byte), _uint)
Real = read_as(cs.Struct(v=Uint, binary=cs.Switch(cs.this.v % 8, {6: cs.Float32l, 7: cs.Float64l})), _real)


def parse(structure: cs.Construct, data: bytes, what: str) -> Any:
    try:
        return cs.Sequence(structure, cs.Terminated).parse(data)[0]
    except cs.ConstructError:
        raise Corrupt(f"{what} does not fill its bytes exactly") from None
