"""`-` and named pipes, as inputs and as outputs."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pcac_plugin as pcac

needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


@pytest.fixture
def coded(run, cloud):
    """The bytes of a.ply as .pcac."""
    return pcac.encode(pcac.read("a.ply"))


@pytest.mark.parametrize(
    "line", ["encode -", "encode - -", "encode a.ply -", "encode a.ply -o -", "convert - - --to pcac"]
)
def test_standard_output_gets_the_file_and_nothing_else(run, coded, line):
    result = run(line, input=Path("a.ply").read_bytes())
    assert result.stdout_bytes == coded
    assert "-> -: 2,500 points" in result.stderr and "bits/point" in result.stderr
    assert os.listdir() == ["a.ply"]


def test_decoding_a_stream_gives_the_first_format_or_the_one_asked_for(run, cloud, coded):
    assert run("decode -", input=coded).stdout_bytes == Path("a.ply").read_bytes()
    text = run("decode - --to csv", input=coded).stdout_bytes
    assert "--from" in run("encode - b.pcac", input=text, code=1).stderr
    run("encode - b.pcac --from csv", input=text)
    assert (pcac.read("b.pcac").positions == cloud.positions).all()


def test_the_commands_that_look_at_a_cloud_take_standard_input(run, coded):
    assert json.loads(run("info - --json", input=coded).stdout)["count"] == 2500
    assert run("verify -", input=coded).stdout == "-: ok, 2,500 points\n"
    assert "identical" in run("compare a.ply -", input=coded).stdout
    assert pcac.verify(run("recover - -", input=coded[:-1]).stdout_bytes).count == 2500
    run("view - --png a.png --size 32", input=coded)


def test_a_failure_sends_nothing(run, cloud):
    assert "not a .pcac file" in run("decode -", input=b"1 2 3\n", code=1).stderr
    result = run("encode -", input=Path("a.ply").read_bytes()[:-9], code=1)
    assert result.stderr.startswith("pcac: -: ") and not result.stdout_bytes


@pytest.mark.parametrize(
    "line", ["encode - a.ply out/", "encode . -", "encode - out/", "convert a.ply -", "compare - -", "demo -"]
)
def test_a_stream_that_makes_no_sense_is_misuse(run, cloud, line):
    run(line, code=2)
    assert os.listdir() == ["a.ply"]


@needs_pipes
def test_named_pipes(run, coded):
    os.mkfifo("in.pcac"), os.mkfifo("out")
    with ThreadPoolExecutor(2) as ends:
        ends.submit(Path("in.pcac").write_bytes, coded)
        received = ends.submit(Path("out").read_bytes)
        run("decode in.pcac out")
    assert received.result() == Path("a.ply").read_bytes()


@needs_pipes
def test_a_pipe_in_a_folder_is_not_waited_for(run, cloud):
    os.mkfifo("pipe.ply")
    run("encode . out")
    assert os.listdir("out") == ["a.pcac"]
