"""A few steps of each training recipe give weights that the coders run, and that beat untrained ones."""

from dataclasses import replace

import numpy as np
import pytest
from painted import painted_surface
from PIL import Image

import pcac_plugin as pcac
from pcac_plugin.coders import learned_color, multiscale
from pcac_plugin.coders.multiscale.model import Settings
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.container.header import LossyColor
from pcac_plugin.numerics.networks import models

torch = pytest.importorskip("torch")

import training.color  # noqa: E402
import training.crops  # noqa: E402
import training.multiscale  # noqa: E402
import training.octree  # noqa: E402
from training.data.readers import read_points  # noqa: E402
from training.recipes import FIRST_MODELS, RECIPES  # noqa: E402

CLOUD = painted_surface(96)
POINTS, RGB = CLOUD.positions - CLOUD.positions.min(axis=0), CLOUD.attributes["colors"]
CORPUS = training.crops.Corpus([[(POINTS, RGB)]], [RGB.reshape(96, 96, 3)])
PARTS = {
    "octree": (
        lambda steps: training.octree.Recipe((32, 32), 1.8, 1.0, 80_000, steps),
        lambda model: octree.encode(np.unique(POINTS, axis=0).astype(np.int32), model),
    ),
    "color": (
        lambda steps: training.color.Recipe(((32,),) * 3, ((12, steps),) * 3),
        lambda model: learned_color.encode(POINTS, RGB, model),
    ),
    "multiscale": (
        lambda steps: training.multiscale.Recipe(
            (32,), (32,), ((32,),), Settings(2, 0, 1, 0, 1), (*[(8, steps)] * 3, (4, 0))
        ),
        lambda model: multiscale.encode(POINTS, RGB.astype(np.float32), LossyColor("multiscale", 16, 2), model)[0],
    ),
}


@pytest.mark.parametrize("part", PARTS)
def test_training_makes_streams_smaller(part, monkeypatch):
    recipe, encode = PARTS[part]
    trained = {}
    monkeypatch.setattr(models, "load", trained.__getitem__)
    for steps in (2, 120):
        torch.manual_seed(0)
        random = np.random.default_rng(0)
        crops = training.crops.crops(CORPUS, random, 4000)
        trained[f"{part} {steps}"] = getattr(training, part).train(recipe(steps), {}, crops, random)
    untrained, better = (len(encode(name)) for name in trained)
    assert better < 0.95 * untrained


@pytest.mark.parametrize("part", ["octree", "color"])
def test_a_wider_network_starts_as_the_released_one(part, monkeypatch):
    first, encode = models.load(name := bytes.fromhex(FIRST_MODELS["default"])), PARTS[part][1]
    expected, random = len(encode(name)), np.random.default_rng(0)
    short = {"nodes": 20_000, "steps": 1, "learning_shift": 10} if part == "octree" else {"rounds": ((2, 1),)}
    recipe = replace(RECIPES["default", part], rate=1e-9, **short)
    started = getattr(training, part).train(recipe, dict(first), training.crops.crops(CORPUS, random, 4000), random)
    monkeypatch.setattr(models, "load", {f"started {part}": started}.__getitem__)
    assert len(encode(f"started {part}")) == pytest.approx(expected, rel=0.02)


def test_the_scans_that_are_set_aside_are_not_loaded(tmp_path):
    for folder in ("aside", "people", "photographs"):
        (tmp_path / folder).mkdir()
    pcac.write(tmp_path / "aside" / "judge.ply", painted_surface(4))
    pcac.write(tmp_path / "people" / "pupil.ply", painted_surface(5))
    Image.new("RGB", (9, 9)).save(tmp_path / "photographs" / "black.png")
    assert [[len(points) for points, _ in kind] for kind in training.crops.load(tmp_path).kinds] == [[25]]


def test_a_mesh_gives_points_in_the_colours_of_its_texture(tmp_path):
    corners = "".join(f"v {x} {y} 0\nvt {x} {y}\n" for x in (0, 1) for y in (0, 1))
    (tmp_path / "model.obj").write_text(corners + "f 1/1 3/3 4/4\nf 1/1 4/4 2/2\n")
    Image.fromarray(np.uint8([[[255, 0, 0]] * 8] * 4 + [[[0, 0, 255]] * 8] * 4)).save(tmp_path / "texture.png")
    points, colors = read_points(tmp_path / "model.obj", 1450, np.random.default_rng(0))
    assert np.allclose(np.ptp(points, axis=0), [1000**0.5, 1000**0.5, 0], atol=0.2)
    for middle, color in ((24, [255, 0, 0]), (8, [0, 0, 255])):  # away from the edge, where the texture repeats
        assert np.allclose(colors[abs(points[:, 1] - middle) < 4], color)
