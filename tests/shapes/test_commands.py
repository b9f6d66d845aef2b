import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import pcac_plugin as pcac
from pcac_plugin import cli, shapes


@pytest.fixture
def run(folder, monkeypatch):
    """Runs `pcac shapes ...` inside the folder of clouds."""
    monkeypatch.chdir(folder)

    def run(line, *more, status=0):
        result = CliRunner().invoke(cli.pcac, ["shapes", *line.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def is_drawn(path):
    return np.asarray(Image.open(path).convert("L")).std() > 3


def test_embed_stores_and_search_finds(run, make):
    pcac.write("new.pcac", pcac.Cloud(make("chair", draw=1).astype(np.float32)), effort="fast")
    assert "1 file with no embedding" in run("search chair.pcac .").stderr
    run("embed . --picture all.png")
    matches = [json.loads(line) for line in run("search chair.pcac . -n 2 --json --picture a.png").stdout.splitlines()]
    assert [match["path"].endswith("new.pcac") for match in matches] == [True, False]
    assert is_drawn("all.png") and is_drawn("a.png")


def test_embed_saves_or_prints_vectors(run, make, folder):
    pcac.write("a.ply", pcac.Cloud(make("bed")))
    before = (folder / "chair.pcac").read_bytes()
    run("embed a.ply chair.pcac -o out.npz")
    assert np.array_equal(np.load("out.npz")["vectors"][0], shapes.embed("a.ply"))
    assert np.array_equal(json.loads(run("embed a.ply").stdout)["vector"], shapes.embed("a.ply"))
    assert (folder / "chair.pcac").read_bytes() == before


def test_embed_goes_on_past_a_bad_file_and_keeps_another_models_embedding(run, other_model):
    pcac.write("empty.pcac", pcac.Cloud(np.empty((0, 3))))
    run("embed chair.pcac --force --model", other_model)
    errors = run("embed .", status=1).stderr
    assert "empty.pcac" in errors and "--force" in errors and "2 of 4" in errors
    assert len(shapes.stored_embedding("chair.pcac").vector) == 256


def test_embed_brings_an_embedding_of_release_1_0_up_to_date(run):
    run("embed . --model 1.0 --force")
    run("preview chair.pcac old.ply")
    assert "chair.pcac" in run("embed .").stderr
    assert shapes.stored_embedding("chair.pcac").model == shapes.load_model().hash


def test_up_turns_the_input(run, make):
    pcac.write("lying.ply", pcac.Cloud(make("chair")[:, [0, 2, 1]] * (1, 1, -1)))
    best = json.loads(run("search lying.ply . --up y --json -n 1").stdout)
    assert best["path"].endswith("chair.pcac") and best["similarity"] > 0.99


@pytest.mark.parametrize(
    ("line", "reconstructions"),
    [
        ("embed chair.pcac -o a.npz --picture a.svg", 1),
        ("search chair.pcac . --picture a.svg", 2),
        ("preview chair.pcac a.ply a.svg", 1),
        ("complete chair.pcac a.ply a.svg", 1),
        ("interpolate chair.pcac TABLE.PCAC a.ply a.svg --steps 2", 2),
    ],
)
def test_commands_say_what_they_wrote_and_pictures_what_is_reconstructed(run, folder, line, reconstructions):
    output = run(line).output
    assert all(f"wrote {path.name}: " in output for path in folder.glob("a*"))
    assert (folder / "a.svg").read_text("utf-8").count("reconstruction)") == reconstructions


def test_search_of_stored_embeddings_loads_no_heavy_library(folder):
    script = (
        "import sys, atexit; from pcac_plugin.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, "shapes", "search", folder / "chair.pcac", folder]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "plant.pcac" in output
    assert not {"torch", "numba", "scipy", "matplotlib"} & set(output.split())


def test_without_pytorch_the_error_names_the_extra(folder):
    script = "import sys; sys.modules['torch'] = None; from pcac_plugin.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "shapes", "embed", folder], capture_output=True, text=True)
    assert (result.returncode, "pcac-plugin[shapes]" in result.stderr) == (1, True)


def test_preview_interpolate_and_from_image_write_clouds_and_pictures(run):
    run("preview chair.pcac a.ply a.las a.png")
    assert np.allclose(pcac.read("a.las").positions, pcac.read("a.ply").positions, atol=0.01)
    assert np.array_equal(pcac.read("a.ply").positions, shapes.preview("chair.pcac"))
    run("interpolate chair.pcac a.ply m.png m.xyz --steps 3 --up y")
    assert [len(pcac.read(f"m-{step}.xyz")) for step in range(3)] == [2048] * 3
    run("from-image a.png b.ply b.jpg")
    assert np.array_equal(pcac.read("b.ply").positions, shapes.from_image("a.png"))
    assert all(map(is_drawn, ("a.png", "m.png", "b.jpg")))


def test_complete_keeps_a_surveys_grid(run, make):
    points = np.rint(make("vessel") * 5000)
    grid = {"scale": [0.001] * 3, "offset": [4e5, 6e6, 0.0]}
    pcac.write(
        "a.las", pcac.Cloud(points[points[:, 0] < 200] * 0.001 + grid["offset"], metadata={"position_grid": grid})
    )
    run("complete a.las b.las b.png")
    given, whole = pcac.read("a.las"), pcac.read("b.las")
    assert np.array_equal(whole.positions[: len(given)], given.positions)
    assert whole.attributes["generated"].sum() == len(whole) - len(given) > 0
    assert is_drawn("b.png")


def test_cluster_draws_and_lists(run):
    assert len(run("cluster . map.png --json").stdout.splitlines()) == 3
    assert is_drawn("map.png")


def test_train_writes_a_usable_model_and_a_plot(run):
    run("train . mine.safetensors --minutes 0.002 --width 256 --rotate")
    assert shapes.embed("chair.pcac", "mine.safetensors").shape == (256,)
    assert is_drawn("mine.loss.png")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("preview chair.pcac TABLE.PCAC", "--force"),
        ("complete chair.pcac chair.pcac --force", "replace the input"),
        ("preview chair.pcac a.docx", "must end with"),
        ("train . missing/a.safetensors", "No such folder"),
        ("train deep a.safetensors", "two or more"),
        ("from-image chair.pcac a.ply", "chair.pcac: not a picture"),
        ("preview chair.pcac a.ply --model TABLE.PCAC", "not a sound shape model"),
        ("search deep/plant.pcac deep", "no other file"),
    ],
)
def test_mistakes_get_a_message_and_change_nothing(run, folder, line, message):
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert message in run(line, status=1).stderr
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before
