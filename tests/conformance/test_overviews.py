"""Both decoders read each vector's overview as the manifest says, and agree on mutated ones."""

import random

import pytest
from conformance import crafting as c, overviews, suite
from conformance.mutation import mutated
from reference_decoder import container

EXPECTED = {name: entry["overview"] for name, entry in suite.vectors().items() if "overview" in entry}


@pytest.mark.parametrize("name", EXPECTED)
def test_vector(name):
    assert (
        overviews.package_outcome(suite.read(name)) == overviews.reference_outcome(suite.read(name)) == EXPECTED[name]
    )


def test_mutated_overviews():
    head, chunk, overview, _ = container.checked_parts(suite.read("edge/overview.pcac"))
    cloud = c.file(c.Part(head.tag, head.payload), c.Part(chunk.tag, chunk.payload, c.uint(overviews.COUNT) + bytes(6)))
    refused = 0
    for number in range(60):
        payload = overview.payload[:1] + mutated(overview.payload[1:], random.Random(number))
        data = overviews.with_overview(cloud, c.Part(b"over", payload))
        found, expected = overviews.package_outcome(data), overviews.reference_outcome(data)
        assert found == expected or ("error" in found and "error" in expected)
        refused += "error" in found
    assert 0 < refused < 60
