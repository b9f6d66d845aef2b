import contextlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from pcac_plugin import CorruptError, shapes
from pcac_plugin.container import layout
from pcac_plugin.shapes.sampling import ShapeFrame

ROOT = Path(__file__).parents[2]
VECTORS = json.loads((ROOT / "spec" / "conformance" / "embedding.json").read_text())


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_conformance(vector, tmp_path):
    path = tmp_path / "head.pcac"
    path.write_bytes(layout.SIGNATURE + layout.build_part(layout.EMBEDDING, bytes.fromhex(vector["payload"])))
    if "error" in vector:
        with pytest.raises(CorruptError, match=r"head\.pcac: the embedding"):
            shapes.stored_embedding(path)
        return
    found = shapes.stored_embedding(path)
    assert (found.model.hex(), found.vector.tolist()) == (vector["model"], vector["vector"])
    assert (found.frame.center.tolist(), found.frame.radius) == (vector["center"], vector["radius"])
    assert found.frame.up == vector.get("up", "z")


def test_the_specs_example_is_the_first_vector():
    rows = re.findall(r"^    ((?:[0-9a-f]{2} )+)", (ROOT / "spec" / "embedding.md").read_text("utf-8"), re.MULTILINE)
    assert (bytes.fromhex("".join(rows)) + bytes(251)).hex() == VECTORS[0]["payload"]


@given(
    seed=st.integers(0, 99),
    scale=st.sampled_from([0, 1e-9, 1, 1e4]),
    width=st.sampled_from([256, 512]),
    up=st.sampled_from("yz"),
)
def test_packing_keeps_the_frame_and_rounds_to_half_a_step(seed, scale, width, up):
    rng = np.random.default_rng(seed)
    given = shapes.Embedding(
        bytes(8), ShapeFrame(rng.normal(size=3), 0.1, up), rng.normal(0, scale, width).astype(np.float32)
    )
    found = shapes.Embedding.unpack(given.pack())
    assert (found.frame.center.tolist(), found.frame.radius, found.frame.up) == (given.frame.center.tolist(), 0.1, up)
    assert np.abs(found.vector - given.vector).max() <= np.abs(given.vector).max() / 253


@given(head=st.binary(min_size=36, max_size=36))
def test_any_code_is_refused_or_finite(head):
    with contextlib.suppress(CorruptError):
        found = shapes.Embedding.unpack({"model": bytes(8), "code": head + b"\x80" * 256})
        assert np.isfinite([*found.vector, *found.frame.center, found.frame.radius]).all()
