import pytest

from pcac_plugin import chunking
from pcac_plugin.streaming import convert


@pytest.fixture
def small_chunks(monkeypatch):
    """Chunks of 100 points and so groups of 800, which lets small clouds take the paths of huge ones."""
    monkeypatch.setattr(chunking, "CHUNK_POINTS", 100)
    monkeypatch.setattr(convert, "BATCH_POINTS", 333)
