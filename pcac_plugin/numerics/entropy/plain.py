"""Numbers of a fixed width in a range-coded stream, for Python to call."""

from pcac_plugin.numerics.entropy.range_coder import RangeCoder, code_bits
from pcac_plugin.numerics.jit import kernel


@kernel
def code_number(coder: RangeCoder, width: int, number: int) -> int:
    """Write `number`, or read one, in `width` bits."""
    return code_bits(coder, width, number)
