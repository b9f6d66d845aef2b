"""The command line as a real process: what it imports, what a terminal shows, and signals."""

import os
import re
import signal
import subprocess
import sys
import time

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
        (["encode", "a.ply", "b.pcac", "-q", "16", "--effort", "instant"], HEAVY),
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


def test_warm_hands_over_its_flags(run, monkeypatch):
    calls = []
    monkeypatch.setattr(pcac, "warm", lambda cpu, threads: calls.append((cpu, threads)))
    assert "ready" in run("warm --cpu generic --threads 1").stdout and calls == [("generic", 1)]
    run("warm --cpu abacus", code=2)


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


STALLING = """
import hashlib, os, signal
from pcac_plugin import cli, formats
def stall(file, *arguments, **keywords):
    file.write(b"partial"), file.flush(), os.write(1, b"!")
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # like a kernel: minutes long, and deaf to signals
formats.write_batches = stall
signal.signal(signal.SIGINT, signal.SIG_DFL), signal.signal(signal.SIGTERM, signal.SIG_DFL)
vars(os).pop("O_TMPFILE", None)  # so that the unfinished file has a name, as on other systems
cli.main()"""


@posix_only
@pytest.mark.parametrize(
    ("number", "line"),
    [(signal.SIGINT, "convert a.ply b.ply --force"), (signal.SIGTERM, "decode b.pcac c.pcac --force --threads 1")],
)
def test_a_signal_ends_a_long_write_and_leaves_the_old_file_and_no_other(cloud, tmp_path, number, line):
    (tmp_path / "b.ply").write_text("old")
    pcac.write(tmp_path / "b.pcac", cloud), pcac.write(tmp_path / "c.pcac", cloud)
    before = sorted(os.listdir(tmp_path))
    command = [sys.executable, "-c", STALLING, *line.split()]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.read(1)
            assert len(os.listdir(tmp_path)) == len(before) + 1
            time.sleep(0.1)  # until it is in the kernel
            process.send_signal(number)
            assert (process.wait(30), process.stderr.read()) == (130, "pcac: interrupted\n")
        finally:
            process.kill()
    assert sorted(os.listdir(tmp_path)) == before and (tmp_path / "b.ply").read_text() == "old"
