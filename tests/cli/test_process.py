"""The command line as a real process: what it imports, what a terminal shows, and signals."""

import os
import re
import signal
import subprocess
import sys

import pytest

import pcac_plugin as pcac

PCAC = [sys.executable, "-m", "pcac_plugin"]
HEAVY = {"numba", "scipy", "sklearn", "matplotlib", "torch", "open3d", "laspy", "pypcd4", "tqdm", "dask"}

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], HEAVY | {"numpy"}),
        (["info", "a.pcac"], HEAVY),
        (["encode", "a.ply", "b.pcac", "-q", "16"], HEAVY - {"numba", "scipy"} | {"scipy.linalg", "scipy.spatial"}),
    ],
)
def test_a_command_imports_only_what_it_needs(cloud, tmp_path, arguments, unwanted):
    pcac.write(tmp_path / "a.pcac", cloud, q=16)
    result = subprocess.run(
        [*PCAC, *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONVERBOSE": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    imported = set(re.findall(r"^import '([\w.]+)'", result.stderr, re.MULTILINE))
    assert "compiling kernels" not in result.stderr
    assert "click" in imported
    assert not imported & unwanted


@posix_only
def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(cloud, tmp_path):
    import pty
    import termios

    pcac.write(tmp_path / "a.pcac", cloud)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*PCAC, "verify", "a.pcac"], cwd=tmp_path, stderr=terminal, check=True)
    os.set_blocking(screen, False)
    assert b"100%" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert subprocess.run([*PCAC, "verify", "a.pcac"], cwd=tmp_path, capture_output=True, check=True).stderr == b""


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_write_leaves_the_old_file_and_no_other(cloud, tmp_path, number):
    (tmp_path / "b.ply").write_text("old")
    stalling = f"""
import os, signal, time
from pcac_plugin import cli, formats
def stall(file, *arguments, **keywords):
    file.write(b"partial"), file.flush(), print(flush=True), time.sleep(60)
formats.write_batches = stall
signal.signal({number:d}, signal.SIG_DFL)
vars(os).pop("O_TMPFILE", None)  # so that the unfinished file has a name, as on other systems
cli.main()"""
    command = [sys.executable, "-c", stalling, "convert", "a.ply", "b.ply", "--force"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        assert len(os.listdir(tmp_path)) == 3
        process.send_signal(number)
        assert process.wait(30) == 130 and "pcac: interrupted" in process.stderr.read()
    assert sorted(os.listdir(tmp_path)) == ["a.ply", "b.ply"] and (tmp_path / "b.ply").read_text() == "old"
