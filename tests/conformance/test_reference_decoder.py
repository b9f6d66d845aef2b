import json
import re
import subprocess
import sys

import numpy as np
import pytest
from conformance import crafting, generate, suite
from reference_decoder import container, embedding, errors, models
from reference_decoder.header import Coder

import pcac_plugin as pcac
from pcac_plugin.container import header

VECTORS = suite.vectors()
SPEC = suite.FOLDER.parent

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("name", VECTORS)
def test_vector(name):
    assert suite.reference_outcome(suite.read(name)) == VECTORS[name]["expect"]


@pytest.mark.parametrize(("name", "attributes", "expected"), suite.partial_reads())
def test_reading_some_attributes(name, attributes, expected):
    assert suite.reference_outcome(suite.read(name), attributes=attributes) == expected


@pytest.mark.parametrize("case", json.loads((suite.FOLDER / "embedding.json").read_text()), ids=lambda x: x["name"])
def test_embedding(case):
    part = container.Embedding.parse(bytes.fromhex(case["payload"]))
    if "error" in case:
        with pytest.raises(errors.Corrupt):
            embedding.interpret(part.model, part.code)
    else:
        center, radius, vector, up = embedding.interpret(part.model, part.code)
        assert (center, radius, vector.tolist()) == (case["center"], case["radius"], case["vector"])
        assert up == case.get("up", "z")


def test_the_vectors_use_every_coder_and_each_learned_one_with_every_model():
    used = set()
    for name in suite.names_up_to(10_000, invalid=False):
        for tag, payload, _ in container.checked_parts(suite.read(name)):
            if tag == b"HEAD":
                head = container.Header.parse(payload)
            for stream in container.Chunk.parse(payload).streams if tag == b"CHNK" else ():
                used.add((Coder(stream.kind // (1 + len(head.attributes))).name, head.model.hex()))
    of_frames = {coder.name for coder in header.PREDICTING_CODERS}  # test_frames.py checks these
    assert {coder for coder, _ in used} | of_frames == set(Coder.__members__) == set(header.Coder.__members__)
    for model in models.PUBLISHED.glob("*.npz"):
        if "octree.table" in np.load(model):
            assert {(coder, model.stem) for coder in ("OCTREE", "LEARNED_COLOR", "MULTISCALE")} <= used


def run_decoder(source, target, cwd):
    command = [sys.executable, "-X", "importtime", SPEC / "reference_decoder", source, target]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert "construct" in result.stderr
    assert not re.search(r"\| +(pcac_plugin|numba)", result.stderr)
    return result.returncode, re.sub("import time.*\n", "", result.stderr)


@pytest.mark.parametrize("name", ["ordinary/multiscale-default.pcac", "edge/names.pcac"])
def test_the_command_writes_every_array_without_the_package(name, tmp_path):
    assert run_decoder(suite.FOLDER / name, "out.npz", tmp_path) == (0, "")
    cloud, arrays = pcac.read(suite.FOLDER / name), dict(np.load(tmp_path / "out.npz"))
    renamed = {"positions": "positions_", "\udc80": r"\udc80"}
    expected = {"positions": cloud.positions} | {renamed.get(key, key): x for key, x in cloud.attributes.items()}
    assert suite.described(arrays) == suite.described(expected)


def test_the_command_fails_in_one_line_and_writes_nothing(tmp_path):
    (tmp_path / "a.pcac").write_bytes(data := suite.read("invalid/version-2.pcac"))
    assert run_decoder("a.pcac", "out.npz", tmp_path) == (1, "a.pcac: unsupported: version 2\n")
    assert run_decoder("a.pcac", "a.pcac", tmp_path) == (1, "a.pcac: the output would replace the input\n")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [data]


def test_the_generator_only_adds_and_checks_what_it_adds(tmp_path):
    one, two = (crafting.file(crafting.header(count), crafting.chunk(count)) for count in (1, 2))
    assert not generate.add_missing({"edge": [crafting.Vector("a", "", one)]}, tmp_path)
    later = [crafting.Vector("a", "", two), crafting.Vector("b", "", two), crafting.Vector("c", "", two, "corrupt")]
    (refused,) = generate.add_missing({"edge": later}, tmp_path)
    assert refused.startswith("edge/c.pcac: expected corrupt")
    assert {path.stem: path.read_bytes() for path in tmp_path.glob("edge/*")} == {"a": one, "b": two}
