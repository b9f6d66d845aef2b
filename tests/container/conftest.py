import pytest

from pcac_plugin.api import convert
from pcac_plugin.pipeline import chunking


@pytest.fixture
def small_chunks(monkeypatch):
    """Chunks of 100 points and so groups of 800, which lets small clouds take the paths of huge ones."""
    monkeypatch.setattr(chunking, "CHUNK_POINTS", 100)
    monkeypatch.setattr(convert, "BATCH_POINTS", 333)
