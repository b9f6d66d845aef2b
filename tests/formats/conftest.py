import numpy as np
import pytest

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud


@pytest.fixture
def save(tmp_path):
    """Write a cloud, text or bytes to a new file with the given suffix, and return its path."""

    def save(content, suffix, drop=()):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}{suffix}"
        with path.open("wb") as file:
            if isinstance(content, Cloud):
                formats.write(file, suffix, content, drop)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def through(save):
    """A cloud as it comes back from a file."""
    return lambda cloud, suffix, drop=(): formats.read(save(cloud, suffix, drop))


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def colored(rng):
    positions = rng.integers(-5000, 5000, (300, 3)).astype(np.float32) / 8
    return Cloud(positions, {"colors": rng.integers(0, 256, (300, 3), np.uint8)})
