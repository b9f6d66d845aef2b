"""After `warm`, nothing compiles."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conformance import suite

import pcac_plugin as pcac
from pcac_plugin.api.exercises import EXERCISES
from pcac_plugin.numerics.jit import Kernel
from pcac_plugin.numerics.processors import LEVELS, runnable_levels

PACKAGE = Path(pcac.__file__).parent
OPTIONS = [
    {},
    {"effort": "fast", "keep_order": False},
    {"effort": "best", "precision": 0.5},
    {"q": np.float32(20), "effort": "fast"},
    {"psnr": 33, "effort": "best", "r": 4},
    {"resample": 2.5},
    {"q": 9, "profile": "paper", "r": np.int8(3), "alpha": 3, "beta": 1},
]


def kernels():
    """Every kernel of the codec by name. That of the shape model is left to the training that uses it."""
    found = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        if "shapes" not in path.relative_to(PACKAGE).parts and re.search(r"\bkernel\b", path.read_text("utf-8")):
            module = importlib.import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
            members = [member for member in vars(module).values() if isinstance(member, Kernel)]
            found |= {f"{member.py_func.__module__}.{member.__name__}": member for member in members}
    return found


def argument_types():
    return {name: sorted(map(repr, kernel.signatures)) for name, kernel in kernels().items()}


def read_only(array):
    array.flags.writeable = False
    return array


def awkward_clouds():
    """Each dtype, layout and size that might reach a kernel as another type."""
    random = np.random.default_rng(0)
    layouts = [np.asfortranarray, read_only, lambda array: np.repeat(array, 2, axis=0)[::-2]]
    layouts.append(lambda array: array.astype(array.dtype.newbyteorder()))
    for index, dtype in enumerate(["f4", "f8", "f2", "i2", "u1", "i8", "u8", "i4"]):
        count, layout = (300, 1, 2, 90, 0, 300, 13, 700)[index], layouts[index % len(layouts)]
        points = random.integers(0, 12, (count, 3)).astype(dtype)
        colors = random.integers(0, 256, (count, 3 + index % 2)).astype("u1" if index % 3 else dtype)
        if dtype == "f4":
            points[::7] = np.nan
        others = {"flag": points[:, 0] > 5, "wide": layout(points[:, :2].repeat(3, axis=1)), "z": points[:, 2]}
        yield pcac.Cloud(layout(points), {"colors": layout(colors), **others})


@pytest.fixture(scope="module")
def warmed():
    """The argument types that the exercises give each kernel, in a process that does nothing else."""
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=variables))


def test_the_exercises_call_every_kernel_with_one_set_of_types(warmed):
    assert len(warmed) > 30
    assert {name: types for name, types in warmed.items() if len(types) != 1} == {}


def test_no_input_or_option_needs_other_types(warmed):
    """The earlier tests of this process count too, so the whole suite widens the search."""
    for cloud in awkward_clouds():
        for options in OPTIONS:
            pcac.decode(pcac.encode(cloud, **options))
    for name in suite.vectors():
        suite.package_outcome(suite.read(name))
    pcac.learn_laplacian(read_only(np.arange(12, dtype="i2").reshape(3, 4).T), 1, 2, max_rounds=np.uint8(2))
    assert {name: types for name, types in argument_types().items() if set(types) - set(warmed[name])} == {}


@pytest.mark.slow
def test_a_cache_warmed_for_a_level_leaves_nothing_to_compile(monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", suite.OTHERWISE_COMPILED["NUMBA_BOUNDSCHECK"])
    pcac.warm("generic")
    command = [sys.executable, "-m", "conformance.suite", "1", *suite.vectors()]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CPU_NAME": "generic"}
    assert b"compiling" not in subprocess.run(command, env=variables, capture_output=True, check=True).stderr


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr("pcac_plugin.api.exercises.EXERCISES", ["paper"])
    with pytest.raises(OSError, match=r"cannot fill the kernel cache: .*file.*NUMBA_CACHE_DIR"):
        pcac.warm()


def test_an_unknown_level_is_refused():
    with pytest.raises(ValueError, match=r"this processor can run \(.*generic\), not 'pentium'"):
        pcac.warm("pentium")


def test_a_level_needs_every_one_of_its_features():
    without_fma = LEVELS["x86-64-v4"].features.replace("+fma", "-fma")
    assert [level.name for level in runnable_levels(without_fma)] == ["x86-64-v2", "x86-64", "generic"]
    assert [level.name for level in runnable_levels("+neon,+sve")] == ["generic"]


if __name__ == "__main__":
    for exercise in EXERCISES.values():
        exercise()
    print(json.dumps(argument_types()))
