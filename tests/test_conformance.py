"""The package decodes every conformance vector as the manifest says."""

import tracemalloc

import pytest
from conformance import suite

VECTORS = suite.vectors()

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_the_manifest_lists_every_file_unchanged():
    files = {path.relative_to(suite.FOLDER).as_posix(): path for path in suite.FOLDER.rglob("*.pcac")}
    found = {name: suite.sha256(path.read_bytes()) for name, path in files.items()}
    assert found == {name: entry["sha256"] for name, entry in (VECTORS | suite.vectors(suite.FRAMES_MANIFEST)).items()}


@pytest.mark.parametrize("name", VECTORS)
def test_vector(name):
    assert suite.package_outcome(suite.read(name)) == VECTORS[name]["expect"]


@pytest.mark.parametrize(("name", "attributes", "expected"), suite.partial_reads())
def test_reading_some_attributes(name, attributes, expected):
    assert suite.package_outcome(suite.read(name), attributes=attributes) == expected


@pytest.mark.parametrize("name", [name for name in VECTORS if name.startswith("invalid/")])
def test_a_refusal_takes_little_memory(name):
    data = suite.read(name)
    suite.package_outcome(data)  # loads the modules and kernels that it needs
    tracemalloc.start()
    suite.package_outcome(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30_000_000
