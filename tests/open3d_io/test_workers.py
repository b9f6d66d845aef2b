"""Threads, worker processes and the start-up hook, each in a fresh interpreter where that matters."""

import importlib.util
import json
import multiprocessing
import pickle
import site
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from open3d_io.open3d_arrays import bits

import pcac_plugin as pcac

START_METHODS = multiprocessing.get_all_start_methods()

REGISTERED_IN_THE_PARENT_ONLY = """
import json, multiprocessing, sys

def copy(source, target):
    import open3d
    return open3d.io.write_point_cloud(target, open3d.io.read_point_cloud(source))

if __name__ == "__main__":
    import pcac_plugin as pcac
    pcac.register(q=24)
    copy("cloud.pcac", "parent.pcac")
    for method in sys.argv[1:]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.apply(copy, ("cloud.pcac", f"{method}.pcac"))
"""
DATA_LOADER = """
import json, open3d, torch

class Clouds(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return open3d.t.io.read_point_cloud("cloud.pcac").point.positions.numpy()[index].copy()

if __name__ == "__main__":
    import pcac_plugin as pcac
    pcac.register()
    Clouds()[0]
    loaders = [torch.utils.data.DataLoader(Clouds(), 2, num_workers=1, multiprocessing_context=method)
               for method in ("fork", "spawn")]
    print(json.dumps([next(iter(loader)).tolist() for loader in loaders]))
"""
NEVER_IMPORTS_PCAC = """
import importlib.util, json, multiprocessing, sys
assert importlib.util.find_spec("open3d")
assert __name__ != "__main__" or not {"open3d", "pcac_plugin", "numpy"} & sys.modules.keys()
from open3d.io import read_point_cloud

def count(path):
    return len(read_point_cloud(path).points)

if __name__ == "__main__":
    counts = [count("cloud.pcac")]
    for method in sys.argv[1:]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            counts.append(pool.apply(count, ("cloud.pcac",)))
    print(json.dumps(counts))
"""


@pytest.fixture
def run(path, legacy):
    """Run a script beside cloud.pcac, and return the last line that it prints."""
    pcac.write_point_cloud(path, legacy)

    def run(script, *arguments, python=sys.executable):
        file = path.with_name("script.py")
        file.write_text(script)
        done = subprocess.run([python, file, *arguments], cwd=path.parent, capture_output=True, text=True, timeout=600)
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
        return done.stdout.strip().rpartition("\n")[2]

    return run


@pytest.fixture
def environment(tmp_path):
    """The interpreter of a throwaway environment, and the file through which it sees our libraries."""
    builder = venv.EnvBuilder(symlinks=sys.platform != "win32")
    builder.create(tmp_path / "env")
    context = builder.ensure_directories(tmp_path / "env")
    libraries = next((tmp_path / "env").glob("**/site-packages")) / "libraries.pth"
    libraries.write_text("\n".join([*site.getsitepackages(), str(Path(pcac.__file__).parents[1])]))
    return context.env_exe, libraries


def test_threads(o3d, tmp_path, legacy):
    def round_trip(number):
        o3d.io.write_point_cloud(tmp_path / f"{number}.pcac", legacy)
        return bits(o3d.io.read_point_cloud(tmp_path / f"{number}.pcac"))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trip, range(12))) == [bits(legacy)] * 12


def test_workers_inherit_the_registration_and_its_defaults(run, tmp_path):
    run(REGISTERED_IN_THE_PARENT_ONLY, *START_METHODS)
    assert pcac.info(tmp_path / "parent.pcac").q == 24
    for method in START_METHODS:
        assert (tmp_path / f"{method}.pcac").read_bytes() == (tmp_path / "parent.pcac").read_bytes()


def test_a_wrapper_can_be_unpickled_before_open3d_is_imported(o3d, run, tmp_path, legacy):
    o3d.io.write_point_cloud(tmp_path / "cloud.ply", legacy)
    script = f"""
import pickle, sys
read = pickle.loads({pickle.dumps(o3d.io.read_point_cloud)})
assert "open3d" not in sys.modules
print(len(read("cloud.ply").points), len(read("cloud.pcac").points))
"""
    assert run(script) == "300 300"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_a_pytorch_data_loader(run, legacy):
    assert json.loads(run(DATA_LOADER)) == [[list(legacy.points[0]), list(legacy.points[1])]] * 2


def test_the_hook_switches_one_environment_on_and_off(run, environment):
    python, libraries = environment

    def hook(command):
        return run("from pcac_plugin.cli.hook import hook; hook()", command, python=python)

    assert hook("install") == hook("install")
    assert str(libraries.parent) in hook("status")
    assert json.loads(run(NEVER_IMPORTS_PCAC, "spawn", python=python)) == [300, 300]
    assert "Removed" in hook("remove")
    assert hook("remove") == hook("status") == "The hook is not installed."
    assert [file for file in libraries.parent.rglob("*") if file.is_file()] == [libraries]
    assert json.loads(run(NEVER_IMPORTS_PCAC, python=python)) == [0]


def test_the_hook_is_harmless_without_open3d_or_pcac(monkeypatch, run, environment):
    python, libraries = environment
    run("from pcac_plugin.cli.hook import hook; hook()", "install", python=python)
    libraries.unlink()
    assert run("import importlib.util; print(importlib.util.find_spec('open3d'))", python=python) == "None"
    libraries.with_name("open3d.py").write_text("loaded = True")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert run("import open3d; print(open3d.loaded)", python=python) == "True"


def test_without_open3d_the_codec_works_and_the_plugin_says_what_is_missing(run):
    script = """
import sys
sys.modules["open3d"] = None
import pcac_plugin as pcac
try:
    pcac.register()
except ImportError as error:
    print(len(pcac.read("cloud.pcac")), error)
"""
    assert run(script).startswith("300 this needs Open3D")
