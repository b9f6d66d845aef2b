"""Both decoders on the vectors of frames, and on mutations of them under right checksums."""

import contextlib
import io
import os
import random

import pytest
from conformance import crafting as c, frames, suite
from conformance.mutation import mutated
from frames.videos import coders_of, opened
from reference_decoder import container

import pcac_plugin as pcac

VECTORS = suite.vectors(suite.FRAMES_MANIFEST)


@pytest.mark.parametrize("decode", [frames.package_outcome, frames.reference_outcome])
@pytest.mark.parametrize("name", VECTORS)
def test_vector(name, decode):
    assert decode(suite.read(name)) == VECTORS[name]["expect"]


@pytest.mark.parametrize(("name", "coder"), [("motion", "motion"), ("differences-default", "difference")])
def test_the_vectors_of_prediction_use_it(name, coder):
    assert coder in coders_of(opened(suite.read(f"frames/{name}.pcac")), 1)


@pytest.mark.filterwarnings("error")
def test_fuzzing_the_framing():
    seeds = [suite.read(f"frames/{name}.pcac") for name in ("recording", "plain", "no-index", "differences-instant")]
    decoded = 0
    for case in range(int(os.environ.get("FUZZ_CASES", 500))):
        rng = random.Random(case)
        parts = [c.Part(tag, payload) for tag, payload, _ in container.checked_parts(rng.choice(seeds))]
        at = rng.randrange(1, len(parts))
        parts[at] = parts[at]._replace(payload=mutated(parts[at].payload, rng))
        data = c.parts(*parts) if rng.random() < 0.8 else c.SIGNATURE + mutated(c.parts(*parts)[5:], rng)
        decoded += "frames" in frames.package_outcome(data)
        with contextlib.suppress(pcac.PcacError):
            pcac.recover(io.BytesIO(data), saved := io.BytesIO(), threads=1)
            assert pcac.verify(saved, threads=1)
    assert decoded > 50
