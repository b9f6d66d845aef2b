import numpy as np
import pytest

import pcac_plugin as pcac
from pcac_plugin import shapes
from training import shapes_generator as generator


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    pytest.importorskip("torch").set_num_threads(1)


@pytest.fixture(scope="session")
def make():
    """Points on a generated object: the seed picks the object, and `draw` the points on it."""

    def make(family, seed=0, count=2048, draw=0):
        builder = generator.Builder(np.random.default_rng(seed))
        getattr(generator, family)(builder)
        builder.rng = np.random.default_rng(draw)
        return builder.sample(count)

    return make


@pytest.fixture(scope="session")
def other_model(make, tmp_path_factory):
    """The path of a barely trained model."""
    path = tmp_path_factory.mktemp("model") / "other.safetensors"
    shapes.train(
        np.stack([shapes.to_shape(make("seat", seed))[0] for seed in range(4)]), path, minutes=0.001, width=256
    )
    return path


@pytest.fixture
def folder(make, tmp_path):
    """Three .pcac files with embeddings."""
    folder = tmp_path / "clouds"
    (folder / "deep").mkdir(parents=True)
    for name, family in (("seat.pcac", "seat"), ("TABLE.PCAC", "table"), ("deep/plant.pcac", "plant")):
        points = make(family)
        cloud = pcac.Cloud(points.astype(np.float32), metadata={"embedding": shapes.describe(points).pack()})
        pcac.write(folder / name, cloud, effort="fast")
    return folder
