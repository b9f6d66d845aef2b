# ruff: noqa: E402
import itertools

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from benchmarks.shapes.networks import FoldingNet, frechet_distance
from pcac_plugin import CorruptError, UnsupportedError, shapes
from pcac_plugin.shapes import batches, tasks
from pcac_plugin.shapes.chamfer import chamfer
from pcac_plugin.shapes.muon import orthogonalized
from pcac_plugin.shapes.trainer import Trainer
from pcac_plugin.shapes.training import checkpoint_of
from pcac_plugin.shapes.tree import TREE_SIZES, TreeDecoder, TreeEncoder, TreeSize

TINY = TreeSize(encoder=((64, 4), (8, 6)), decoder=((2, 5), (8, 4)), lean=False)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def chairs(make):
    return np.stack([shapes.to_shape(make("chair", seed))[0] for seed in range(4)])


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
        network = torch.nn.Sequential(TreeEncoder(TREE_SIZES["paper"], width), TreeDecoder(TREE_SIZES["paper"], width))
    assert sum(parameter.numel() for parameter in network.parameters()) == total


@torch.no_grad()
def test_the_encoder_follows_its_equations_node_by_node():
    encoder, points = TreeEncoder(TINY, 7), torch.randn(2, 2048, 3)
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
    decoder, embeddings = TreeDecoder(TINY, 7), torch.randn(2, 7)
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


@pytest.mark.parametrize("size", ["small", "attention", "folding"])
def test_training_lowers_the_distance(chairs, size):
    network = FoldingNet(64, 8, 32, 16) if size == "folding" else shapes.Model(size, 256)
    examples = tasks.Examples.of(chairs, batch=4, rotate=size == "small")
    if size == "attention":
        step = tasks.reconstruction_and_contrast(network, examples)
    else:
        step = tasks.reconstruction(network, examples, guided=size == "small")
    trainer = Trainer(network, clock=ticking())
    trainer.run("a", network.parameters(), step, 20, 1e-3 if size == "attention" else 5e-3)
    distances = trainer.histories["a"].distances
    assert distances[-1] < 0.8 * distances[0]


def test_the_contrastive_loss_wants_twins_nearest_and_then_their_kind():
    kinds, apart = torch.tensor([0, 0, 1, 1]).repeat(2), torch.eye(4).repeat(2, 1)
    by_kind, across_kinds = (
        torch.nn.functional.normalize(apart + 1.5 * apart[:, order]) for order in ([1, 0, 3, 2], [2, 3, 0, 1])
    )
    losses = [
        tasks.contrastive_loss(each, kinds) for each in (by_kind, across_kinds, by_kind[[0, 1, 2, 3, 6, 7, 4, 5]])
    ]
    assert losses[0] < min(losses[1:])


@pytest.mark.parametrize("size", ["small", "attention"])
@torch.no_grad()
def test_calibration_does_not_change_the_reconstruction(chairs, size):
    model, batch = shapes.Model(size, 256).eval(), batches.in_tilted_order(torch.from_numpy(chairs))
    model.calibrate(batch)
    assert model.encode(batch).mean(0).abs().max() < 1e-2
    assert torch.allclose(model.decode(model.encode(batch)), model(batch), atol=1e-2)


def test_the_tilted_order_keeps_the_points_and_cuts_a_flat_face_in_two():
    flat = torch.rand(1, 2048, 3) * torch.tensor([1, 1, 0])
    ordered = batches.in_tilted_order(flat)
    assert torch.allclose(ordered.sort(1).values, flat.sort(1).values, atol=1e-6)
    assert torch.equal(ordered, batches.in_tilted_order(flat.flip(1)))
    assert ordered[0, :1024, 1].max() < ordered[0, 1024:, 1].min() + 0.05


def test_a_cut_divides_a_clouds_points(chairs):
    clouds = torch.from_numpy(chairs).repeat(4, 1, 1)
    for cloud, part, missing, share in zip(clouds, *batches.random_cut(clouds, 2048, 2048), strict=True):
        kept, lost = len(part.unique(dim=0)), len(missing.unique(dim=0))
        assert len(torch.cat([cloud, part, missing]).unique(dim=0)) == 2048
        assert len(torch.cat([part, missing]).unique(dim=0)) == kept + lost
        assert kept > 700
        assert lost == pytest.approx(2048 * share.item(), abs=1.01)


def test_orthogonalizing_keeps_the_singular_vectors_and_evens_out_the_values():
    left, right = (torch.linalg.qr(torch.randn(rows, 8))[0] for rows in (20, 8))
    values = left.T @ orthogonalized(left * torch.logspace(-1, 0.5, 8) @ right.T) @ right
    assert torch.allclose(values, torch.eye(8), atol=0.35)


def test_the_completer_learns(chairs):
    model = shapes.Model("attention", 256)
    trainer = Trainer(model, clock=ticking())
    tasks.learn_completion(trainer, model, tasks.Examples.of(chairs, batch=4), 24)
    distances = trainer.histories["completion"].distances
    assert np.mean(distances[-4:]) < 0.8 * np.mean(distances[:4])


@pytest.mark.parametrize(("size", "stops"), [("small", (7, 9)), ("attention", (6, 8))])  # ticks that begin a step
def test_an_interrupted_run_resumes_to_the_same_weights(chairs, tmp_path, size, stops):
    def train(name, clock, **changes):
        shapes.train(chairs, tmp_path / name, size=size, **{"minutes": 0.15, "width": 256, "clock": clock} | changes)
        return (tmp_path / name).read_bytes()

    expected = train("whole", ticking())
    with pytest.raises(KeyboardInterrupt):
        train("parts", ticking(interrupt_at=stops[0]))
    with pytest.raises(ValueError, match="another run"):
        train("parts", ticking(), rotate=True)
    with pytest.raises(KeyboardInterrupt):
        train("parts", ticking(interrupt_at=stops[1]))
    assert train("parts", ticking(interrupt_at=12)) == expected  # too few ticks to start again
    assert not checkpoint_of(tmp_path / "parts").exists()


def test_a_damaged_checkpoint_is_named(chairs, tmp_path):
    checkpoint_of(tmp_path / "a").write_bytes(b"junk")
    with pytest.raises(CorruptError, match=r"a\.checkpoint"):
        shapes.train(chairs, tmp_path / "a", minutes=0.001)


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
