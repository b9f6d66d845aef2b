import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pcac_plugin.api import foreign
from pcac_plugin.pipeline import chunking

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def receipts(tmp_path_factory, monkeypatch):
    """The folder of a batch's receipts, which is empty for each test and not the user's."""
    folder = tmp_path_factory.getbasetemp() / "receipts" / uuid.uuid4().hex
    monkeypatch.setenv("PCAC_RECEIPTS_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real clouds beside the checkout. Tests that need it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no ../shared/data")
    return folder


@pytest.fixture
def small_chunks(monkeypatch):
    """Chunks of 100 points and so groups of 800, which lets small clouds take the paths of huge ones."""
    monkeypatch.setattr(chunking, "CHUNK_POINTS", 100)
    monkeypatch.setattr(foreign, "BATCH_POINTS", 333)
