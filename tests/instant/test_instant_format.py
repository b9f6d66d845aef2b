"""spec/planes.md says what the coder does."""

import re

import numpy as np
from conformance import suite
from hypothesis import given, settings, strategies as st
from lossless.exactness import assert_same_bits
from lossless.test_exact import FLOATS, INTEGERS, OTHERS, structured
from reference_decoder import planes

from pcac_plugin.coders.planes.columns import Clues
from pcac_plugin.coders.planes.field import decode_array, encode_array


def test_the_annotated_stream_decodes():
    page = (suite.ROOT / "spec" / "planes.md").read_text(encoding="utf-8")
    data = bytes.fromhex("".join(re.findall(r"^\| `([\dA-F ]+)` \|", page, re.MULTILINE)))
    for decode in (decode_array, planes.decode):
        assert decode(data, (5,), np.dtype("u2")).tolist() == [1000, 1010, 1020, 1040, 1050]


@settings(max_examples=100)
@given(
    st.integers(0, 2**32),
    st.sampled_from(INTEGERS + 4 * FLOATS + OTHERS),
    st.sampled_from([(3000,), (400, 3), (70, 2, 3), (3, 300)]),
)
def test_the_reference_decoder_reads_what_the_encoder_writes(seed, dtype, shape):
    values = structured(np.random.default_rng(seed), shape, np.dtype(dtype))
    assert_same_bits(planes.decode(encode_array(values, (), Clues(seed % 40)), shape, values.dtype), values)
