"""The kernel cache, tried in fresh processes on a throwaway installation of two tiny kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

import pcac_plugin
from pcac_plugin.numerics.processors import runnable_levels

CALLEE = """
from pcac_plugin.numerics.jit import inline

@inline
def scale(value):
    return value * {factor}
"""
CALLER = """
{callee_import}
from pcac_plugin.numerics.jit import kernel

@kernel
def total(values):
    result = 0
    for value in values:
        result += {callee}(value)
    return result

@kernel
def first(values):
    return values[0]
"""
FROM_IMPORT = {"callee_import": "from pcac_plugin.callee import scale", "callee": "scale"}
PLAIN_IMPORT = {"callee_import": "import pcac_plugin.callee as callee", "callee": "callee.scale"}
PROGRAM = """
import numpy as np
from pcac_plugin.caller import first, total
print(total(np.arange(1, 4)) + first(np.arange(4)))
"""
# Permission bits do not stop root, so the process refuses its own writes as a read-only mount would.
READ_ONLY = """
import errno, os, sys
def refuse(event, args):
    writes = event == "os.mkdir" or event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes and str(args[0]).startswith({folder!r}):
        raise OSError(errno.EROFS, "Read-only file system")
sys.addaudithook(refuse)
"""
# Each compiling of a kernel adds a line to a file, and lasts until every process has asked for that kernel.
COUNTING = """
import os, time
from numba.core import event
from pcac_plugin.numerics import jit

class Counter(event.Listener):
    def on_start(self, started):
        if isinstance(started.data["dispatcher"], jit.Kernel):
            with open("compiled", "a") as file:
                print(started.data["dispatcher"].__name__, file=file)
            while len(os.listdir("ready")) < 3:
                time.sleep(0.01)
    def on_end(self, ended):
        pass

event.register("numba:compile", Counter())
open(f"ready/{os.getpid()}", "w").close()
"""
# The main thread forks while another is in the middle of compiling or loading a kernel, and the child uses both.
FORKING = """
import os, signal, threading, time, warnings
import numpy as np
from pcac_plugin.caller import first, total
from pcac_plugin.numerics.kernel_cache import KernelCache

inside, load = threading.Event(), KernelCache.load
def slow_load(cache):
    if not inside.is_set():
        inside.set()
        time.sleep(0.3)
    return load(cache)
KernelCache.load = slow_load
warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
threading.Thread(target=total, args=[np.arange(3)]).start()
inside.wait()
if not (child := os.fork()):
    signal.alarm(100)
    os._exit(total(np.arange(1, 4)) + first(np.arange(4)))
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 12
"""
COMPILED, CACHED = (12, 1), (12, 0)  # the result, and the number of lines that announce compiling


class Installation:
    def __init__(self, root):
        self.root = root
        self.site = root / "site"
        self.package = self.site / "pcac_plugin"

    def start(self, read_only=None, program=PROGRAM, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        home = {"HOME": str(self.root / "home"), "XDG_CACHE_HOME": str(self.root / "home")}
        program = (READ_ONLY.format(folder=str(read_only)) if read_only else "") + program
        return subprocess.Popen(
            [sys.executable, "-c", program],
            cwd=self.site,
            env=inherited | home | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, read_only=None, **variables):
        return outcome(self.start(read_only, **variables))

    def entries(self):
        return sorted(self.root.rglob("*.nbc"))


def outcome(process):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    assert all("compiling" in line for line in errors.splitlines()), errors
    return int(output), len(errors.splitlines())


def install(root, caller=FROM_IMPORT):
    installation = Installation(root)
    for folder in "numerics", "runtime":
        source = Path(pcac_plugin.__file__).with_name(folder)
        shutil.copytree(source, installation.package / folder, ignore=shutil.ignore_patterns("__pycache__", "weights"))
    (installation.package / "__init__.py").touch()
    (installation.package / "callee.py").write_text(CALLEE.format(factor=2))
    (installation.package / "caller.py").write_text(CALLER.format(**caller))
    return installation


@pytest.fixture(scope="module")
def compiled_once(tmp_path_factory):
    installation = install(tmp_path_factory.mktemp("compiled"))
    assert installation.run() == COMPILED
    return installation


@pytest.fixture
def warm(compiled_once, tmp_path):
    """A copy with new time stamps, as an image or an archive gives."""
    shutil.copytree(compiled_once.root, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)
    return Installation(tmp_path)


def test_kernels_compile_once_whatever_happens_to_other_files(warm):
    (warm.package / "unrelated.py").write_text("ANSWER = 42")
    assert warm.run() == CACHED


def test_a_changed_callee_in_another_file_is_compiled_in(warm):
    (warm.package / "callee.py").write_text(CALLEE.format(factor=30))
    assert warm.run() == (180, 1)


def test_a_plain_import_of_the_callee_is_followed_too(tmp_path):
    installation = install(tmp_path, PLAIN_IMPORT)
    assert installation.run() == COMPILED
    (installation.package / "callee.py").write_text(CALLEE.format(factor=30))
    assert installation.run() == (180, 1)


def test_cut_and_garbled_entries_are_replaced(warm):
    cut, garbled = warm.entries()
    cut.write_bytes(cut.read_bytes()[:100])
    data = garbled.read_bytes()
    garbled.write_bytes(data[:300] + bytes(600) + data[900:])  # a hole in the machine code, which still unpickles
    assert warm.run() == COMPILED
    assert warm.run() == CACHED


def test_a_read_only_installation_caches_for_the_user(tmp_path):
    installation = install(tmp_path)
    assert installation.run(read_only=installation.site) == COMPILED
    assert {entry.relative_to(tmp_path).parts[0] for entry in installation.entries()} == {"home"}
    assert installation.run(read_only=installation.site) == CACHED


def test_nothing_writable_means_compiling_again(tmp_path):
    installation = install(tmp_path)
    assert installation.run(read_only=tmp_path) == COMPILED
    assert installation.entries() == []


@pytest.mark.parametrize("read_only", ["site", ""], ids=["with a user cache", "without"])
def test_an_installation_warmed_before_it_became_read_only_stays_warm(warm, read_only):
    assert warm.run(read_only=warm.root / read_only) == CACHED


def test_a_named_cache_folder_is_the_only_one_used(warm):
    folder = warm.root / "named"
    assert warm.run(NUMBA_CACHE_DIR=str(folder)) == COMPILED
    assert len(list(folder.rglob("*.nbc"))) == 2


def test_a_cache_built_for_a_level_serves_another_installation_on_any_processor_of_that_level(tmp_path):
    level = runnable_levels(get_host_cpu_features())[0]
    target = {"NUMBA_CPU_NAME": level.name, "NUMBA_CPU_FEATURES": level.features}
    assert install(tmp_path / "build").run(NUMBA_CACHE_DIR=str(tmp_path / "built"), **target) == COMPILED
    moved = (tmp_path / "built").rename(tmp_path / "image")
    assert install(tmp_path / "run").run(read_only=tmp_path, NUMBA_CACHE_DIR=str(moved)) == CACHED


def test_code_for_one_processor_is_not_run_on_another(warm):
    assert warm.run(NUMBA_CPU_NAME="generic") == COMPILED


def test_processes_that_start_together_compile_each_kernel_once(tmp_path):
    installation = install(tmp_path)
    (installation.site / "ready").mkdir()
    processes = [installation.start(program=COUNTING + PROGRAM) for _ in range(3)]
    assert [outcome(process)[0] for process in processes] == [12] * 3
    assert sorted((installation.site / "compiled").read_text().split()) == ["first", "total"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_compiles_or_loads(tmp_path):
    installation = install(tmp_path)
    assert installation.run(program=FORKING + PROGRAM) == COMPILED
    assert installation.run(program=FORKING + PROGRAM) == CACHED


def test_kernels_run_as_plain_python_with_the_compiler_off(tmp_path):
    installation = install(tmp_path)
    assert installation.run(NUMBA_DISABLE_JIT="1") == CACHED
    assert installation.entries() == []
