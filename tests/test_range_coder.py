import numpy as np
import pytest
from hypothesis import given, strategies as st

from pcac_plugin.numerics.entropy.range_coder import ONE, code_bit, code_bits, finish, reader, writer
from pcac_plugin.numerics.jit import kernel


@kernel
def code_all(coder, chances, bits, widths, values):
    for i in range(len(bits)):
        bits[i] = code_bit(coder, chances[i], bits[i])
        values[i] = code_bits(coder, widths[i], values[i])


@given(st.integers(0, 2**32), st.integers(0, 3000), st.sampled_from([0, 1, 64]))
def test_reads_back_what_was_written_at_close_to_its_entropy(seed, count, widest):
    random = np.random.default_rng(seed)
    chances = random.choice([1, 50, ONE // 2, ONE - 1], count)
    bits = (random.random(count) < random.choice([0, 0.5, 1])).astype(np.int64)
    widths = random.integers(0, widest + 1, count)
    values = np.array([int(random.integers(2**w, dtype=np.uint64)) for w in widths.tolist()], np.uint64).view(np.int64)
    coder = writer(16 * count)
    code_all(coder, chances, bits.copy(), widths, values.copy())
    data = finish(coder)
    read_bits, read_values = np.zeros((2, count), np.int64)
    code_all(reader(data), chances, read_bits, widths, read_values)
    assert np.array_equal(read_bits, bits) and np.array_equal(read_values, values)
    entropy = widths.sum() - np.log2(np.where(bits, chances, ONE - chances) / ONE).sum()
    assert len(data) <= entropy / 8 + 2


def test_a_full_buffer_is_an_error():
    coder, ones = writer(4), np.ones(100, np.int64)
    code_all(coder, ones, ones, ones, ones.copy())
    with pytest.raises(OverflowError):
        finish(coder)
