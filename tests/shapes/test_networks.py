# ruff: noqa: E402
import itertools

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from benchmarks.shapes_networks import FoldingNet, frechet_distance
from pcac_plugin import CorruptError, UnsupportedError, shapes
from pcac_plugin.shapes import stages
from pcac_plugin.shapes.chamfer import chamfer
from pcac_plugin.shapes.trainer import Trainer
from pcac_plugin.shapes.training import checkpoint_of
from pcac_plugin.shapes.tree import LAYOUTS, Decoder, Encoder, Layout

TINY = Layout(encoder=((64, 4), (8, 6)), decoder=((2, 5), (8, 4)), lean=False)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def seats(make):
    return np.stack([shapes.to_shape(make("seat", seed))[0] for seed in range(4)])


def ticking(interrupt_at=None):
    """A clock under which each step takes one second."""
    ticks = itertools.count()

    def clock():
        if (tick := next(ticks)) == interrupt_at:
            raise KeyboardInterrupt
        return tick

    return clock


def activate(level, bias):
    return level if bias is None else torch.nn.functional.leaky_relu(level + bias, 0.2)


def test_chamfer_and_its_gradient_match_all_pairs():
    first, second = torch.rand(2, 2048, 3, requires_grad=True), torch.rand(2, 300, 3)
    squares = (first[:, :, None] - second[:, None]).square().sum(3)
    naive, fast = squares.amin(2).mean(1) + squares.amin(1).mean(1), chamfer(first, second)
    assert torch.allclose(fast, naive, rtol=1e-4)
    gradients = [torch.autograd.grad(distance.sum(), first)[0] for distance in (fast, naive)]
    assert torch.isclose(*gradients, atol=1e-7).float().mean() > 0.99  # near ties may go either way


@pytest.mark.parametrize(("width", "total"), [(512, 66_786_704), (256, 62_135_952)])
def test_the_papers_size_has_the_parameters_of_its_authors_network(width, total):
    with torch.device("meta"):
        network = torch.nn.Sequential(Encoder(LAYOUTS["paper"], width), Decoder(LAYOUTS["paper"], width))
    assert sum(parameter.numel() for parameter in network.parameters()) == total


@torch.no_grad()
def test_the_encoder_follows_its_equations_node_by_node():
    encoder, points = Encoder(TINY, 7), torch.randn(2, 2048, 3)
    levels = [points[1]]
    for stage in encoder.stages:
        branched = torch.einsum("nw,nwv->nv", levels[-1], stage.branch)
        terms = [torch.stack([stage.loop(rows.amax(0)) for rows in branched.chunk(stage.nodes)])]
        for linear, level in zip(stage.ancestors, levels, strict=True):
            terms.append(torch.stack([linear(rows).amax(0) for rows in level.chunk(stage.nodes)]))
        levels.append(activate(torch.stack(terms).amax(0), stage.bias))
    assert torch.allclose(encoder(points)[1], levels[-1][0], atol=1e-5)


@torch.no_grad()
def test_the_decoder_follows_its_equations_node_by_node():
    decoder, embeddings = Decoder(TINY, 7), torch.randn(2, 7)
    levels = [embeddings[1:]]
    for stage in decoder.stages:
        nodes, children = len(levels[-1]) * stage.degree, []
        for child in range(nodes):
            parent, sibling = divmod(child, stage.degree)
            total = stage.loop(levels[-1][parent] @ stage.branch[parent].chunk(stage.degree, 1)[sibling])
            for linear, level in zip(stage.ancestors, levels, strict=True):
                total += linear(level[child * len(level) // nodes])
            children.append(activate(total, None if stage.bias is None else stage.bias[child, 0]))
        levels.append(torch.stack(children))
    assert torch.allclose(decoder(embeddings)[1], levels[-1], atol=1e-5)


@pytest.mark.parametrize("tree", [True, False])
def test_training_lowers_the_distance(seats, tree):
    network = shapes.Model(width=256) if tree else FoldingNet(64, 8, 32, 16)
    trainer = Trainer(network, clock=ticking())
    trainer.run("a", network.parameters(), stages.reconstruction(network, seats, rotate=tree, guided=tree), 25, 5e-3)
    distances = trainer.histories["a"].distances
    assert distances[-1] < 0.8 * distances[0]


@torch.no_grad()
def test_calibration_does_not_change_the_reconstruction(seats):
    model, batch = shapes.Model(width=256), torch.from_numpy(seats)
    model.calibrate(batch)
    assert model.encode(batch).mean(0).abs().max() < 1e-3
    assert torch.allclose(model.decode(model.encode(batch)), model(batch), atol=1e-4)


def test_an_interrupted_run_resumes_to_the_same_weights(seats, tmp_path):
    def train(name, clock, **changes):
        shapes.train(seats, tmp_path / name, **{"minutes": 0.15, "width": 256, "clock": clock} | changes)
        return (tmp_path / name).read_bytes()

    expected = train("whole", ticking())
    with pytest.raises(KeyboardInterrupt):
        train("parts", ticking(interrupt_at=7))
    with pytest.raises(ValueError, match="another run"):
        train("parts", ticking(), rotate=True)
    with pytest.raises(KeyboardInterrupt):
        train("parts", ticking(interrupt_at=9))
    assert train("parts", ticking(interrupt_at=12)) == expected  # too few ticks to start again
    assert not checkpoint_of(tmp_path / "parts").exists()


def test_a_damaged_checkpoint_is_named(seats, tmp_path):
    checkpoint_of(tmp_path / "a").write_bytes(b"junk")
    with pytest.raises(CorruptError, match=r"a\.checkpoint"):
        shapes.train(seats, tmp_path / "a", minutes=0.001)


def test_weights_that_are_cut_or_foreign_are_refused(other_model, tmp_path):
    from safetensors.torch import save_file

    (tmp_path / "cut").write_bytes(other_model.read_bytes()[:100_000])
    save_file({"a": torch.ones(1)}, tmp_path / "foreign")
    with pytest.raises(CorruptError, match="cut"):
        shapes.load_model(tmp_path / "cut")
    with pytest.raises(UnsupportedError, match="foreign"):
        shapes.load_model(tmp_path / "foreign")


def test_frechet_distance_of_a_shifted_and_doubled_set():
    rows = np.random.default_rng(0).normal(size=(200, 4))
    rows -= rows.mean(axis=0)
    assert frechet_distance(rows, 2 * rows + 3) == pytest.approx(4 * 9 + np.trace(np.cov(rows.T)))
