import numpy as np
import pytest

import pcac_plugin as pcac
from pcac_plugin import shapes
from training.shapes.examples import KINDS
from training.shapes.solids import Assembly


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    pytest.importorskip("torch").set_num_threads(1)


@pytest.fixture(scope="session")
def make():
    """Points on a generated object: the seed picks the object, and `draw` the points on it."""

    def make(kind, seed=0, count=2048, draw=0):
        assembly = Assembly(np.random.default_rng(seed))
        {build.__name__: build for build in KINDS}[kind](assembly)
        assembly.rng = np.random.default_rng(draw)
        return assembly.sample(count)

    return make


@pytest.fixture(scope="session")
def other_model(make, tmp_path_factory):
    """The path of a barely trained model."""
    path = tmp_path_factory.mktemp("model") / "other.safetensors"
    shapes.train(
        np.stack([shapes.to_shape(make("chair", seed))[0] for seed in range(4)]), path, minutes=0.001, width=256
    )
    return path


@pytest.fixture
def folder(make, tmp_path):
    """Three .pcac files with embeddings."""
    folder = tmp_path / "clouds"
    (folder / "deep").mkdir(parents=True)
    for name, kind in (("chair.pcac", "chair"), ("TABLE.PCAC", "table"), ("deep/plant.pcac", "plant")):
        points = make(kind)
        cloud = pcac.Cloud(points.astype(np.float32), metadata={"embedding": shapes.describe(points).pack()})
        pcac.write(folder / name, cloud, effort="fast")
    return folder
