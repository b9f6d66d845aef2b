"""Files that lie under right checksums give a cloud or a PcacError: see fuzz.py."""

import pytest
from conformance import suite


@pytest.mark.parametrize(
    ("cases", "options"),
    [
        (4000, ()),
        (200, ("--compare",)),
        (600, ("--compare", "--vectors=planes|instant")),
        (150, ("--compare", "--vectors=paced")),
        (400, ("--compare", "--vectors=camera-(?!learned|lossy)")),
        (100, ("--compare", "--vectors=packed-[^s]")),
        (60, ("--compare", "--vectors=splats-")),
        (200, ("--compare", "--vectors=upsampling-|reader-rounds")),
        pytest.param(500, ("--compare", "--first=200"), marks=pytest.mark.slow),
    ],
)
def test_mutated_vectors(cases, options):
    outcomes = suite.run_module("fuzz", str(cases), *options, **suite.OTHERWISE_COMPILED)
    assert sum(outcomes.values()) == cases
    assert min(outcomes["decoded"], outcomes["corrupt"]) > cases / 5
