import io
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from painted import painted_surface

import pcac_plugin as pcac
from benchmarks.paper_ablations import SequentialCoder, kd_tree_blocks, octree_blocks
from pcac_plugin.analysis.metrics import color_psnr
from pcac_plugin.coders.paper import blocks, coder
from pcac_plugin.coders.paper.search import rate_distortion_cost, ternary_search
from pcac_plugin.coders.paper.symbols import SymbolCoder
from pcac_plugin.container.header import LossyColor

CLOUD = painted_surface(64)
POINTS, RGB = CLOUD.positions.astype(np.float64), CLOUD.attributes["colors"].astype(np.float32)


def lossy(q=12.0, r=4.0):
    return LossyColor("paper", q, r, 10.0, 5.0)


def cost(settings):
    streams, decoded = coder.encode(POINTS, RGB, settings)
    return rate_distortion_cost(RGB, decoded, sum(map(len, streams)), settings.q)


@pytest.mark.parametrize("r", [1e-30, 1.0, 2.5, 9.0, 1e30])
@pytest.mark.parametrize("q", [1 / 256, 4.0, 40.0, 4096.0])
def test_the_decoder_gets_what_the_encoder_expects(q, r):
    streams, expected = coder.encode(POINTS, RGB, lossy(q, r))
    assert np.array_equal(coder.decode(streams, POINTS, lossy(q, r)), expected)
    assert color_psnr(RGB, expected).y > 20 * math.log10(255 / q) + 6


def test_a_file_shows_its_settings_and_two_streams():
    data = pcac.encode(CLOUD, q=10, r=3.3, alpha=7, profile="paper")
    info = pcac.info(io.BytesIO(data))
    assert (info.profile, info.q, info.r, info.alpha, info.beta) == ("paper", 10, 3.3, 7, 5)
    assert [s.coder for s in info.streams if s.field == "colors"] == ["paper_references", "paper_coefficients"]
    assert color_psnr(RGB, pcac.decode(data).attributes["colors"]).y > 37


@pytest.mark.parametrize("name", ["alpha", "beta"])
def test_alpha_and_beta_shape_the_transform(name):
    usual, changed = (coder.encode(POINTS, RGB, s)[0] for s in (lossy(), lossy()._replace(**{name: 100.0})))
    assert usual[0] == changed[0] and usual[1] != changed[1]


def test_the_learned_transform_gains_over_none(monkeypatch):
    monkeypatch.setattr(blocks, "GEOMETRY_WEIGHT", 0.0)
    learned = cost(lossy())
    monkeypatch.setattr(blocks, "fourier_bases", lambda p, *_: np.tile(np.eye(p.shape[1], dtype="f4"), (len(p), 1, 1)))
    assert learned < 0.95 * cost(lossy())


@settings(max_examples=40)
@given(st.binary(max_size=300), st.binary(max_size=300) | st.just(b"\xff" * 4000), st.sampled_from([1 / 256, 4096.0]))
def test_any_bytes_decode_to_colors(first, second, q):
    for streams in (first, second), (second, first):
        decoded = coder.decode(streams, POINTS[:400], lossy(q))
        assert ((decoded >= 0) & (decoded <= 255)).all()


@given(st.lists(st.tuples(*[st.integers(-(2**30), 2**30) | st.integers(-9, 9)] * 3), min_size=1, max_size=40))
def test_differences_come_back_exactly(differences):
    writer = SymbolCoder(len(differences))
    writer.code_differences(np.array(differences))
    read = SymbolCoder(len(differences), writer.finish()).code_differences(np.zeros((len(differences), 3)))
    assert np.array_equal(read, differences)


def test_plain_python_gives_the_same_bytes_and_colors():
    script = """
import hashlib, numpy as np
from pcac_plugin.coders.paper import coder
from pcac_plugin.container.header import LossyColor
points = np.random.default_rng(0).random((70, 3)) * (6, 6, 1)
streams, rgb = coder.encode(points, (points ** 2 * 7).astype("f4"), LossyColor("paper", 3.0, 1.5, 10.0, 5.0))
print(streams, hashlib.sha256(rgb).hexdigest())
"""
    compiled, plain = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"NUMBA_DISABLE_JIT": flag})
        for flag in "01"
    )
    assert compiled == plain


def test_ternary_search_follows_algorithm_1():
    probes = []
    found = ternary_search(lambda *pair: probes.append(pair) or [(r - 7.3) ** 2 for r in pair], 0, 180, 0.5)
    assert probes[:2] == [(60, 120), (40, 80)]
    assert len(probes) == math.ceil(math.log(180 / 0.5, 1.5))
    assert found == pytest.approx(7.3, abs=0.25)


@pytest.mark.parametrize("q", [6.0, 50.0])
def test_the_search_comes_near_an_exhaustive_sweep(q):
    search = pcac.search_radius(CLOUD, q)
    assert list(search.probes)[:2] == [59.1, 118]
    assert cost(lossy(q, search.r)) <= 1.01 * min(cost(lossy(q, float(r))) for r in range(1, 30))
    assert pcac.info(io.BytesIO(pcac.encode(CLOUD, q=q, profile="paper"))).r == search.r


def test_the_search_scales_with_the_cloud(tmp_path):
    search = pcac.search_radius(pcac.Cloud(CLOUD.positions / 1000, CLOUD.attributes), 12)
    assert 0.0015 < search.r < 0.01
    search.plot(tmp_path / "probes.png")
    assert (tmp_path / "probes.png").read_bytes().startswith(b"\x89PNG")


def test_the_search_needs_colors():
    with pytest.raises(ValueError, match='"colors"'):
        pcac.search_radius(pcac.Cloud(POINTS), 8)


@pytest.mark.parametrize("transform", [True, False])
@pytest.mark.parametrize(("partition", "size"), [(octree_blocks, 4), (kd_tree_blocks, 16)])
def test_the_ablations_decode_what_they_encode(partition, size, transform):
    points, rgb = POINTS[:900] + 8, RGB[:900]
    ablation = SequentialCoder(points, partition(points, size))
    data, expected = ablation.encode(rgb, lossy(), transform)
    assert np.array_equal(ablation.decode(data, lossy(), transform), expected)
    assert color_psnr(rgb, expected).y > 33
