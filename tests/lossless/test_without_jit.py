"""The kernels' Python bodies, which define them, give the same bytes as their compiled forms."""

import os
import subprocess
import sys

SCRIPT = """
import hashlib
import numpy as np
import pcac_plugin as pcac
from pcac_plugin.coders.columns import trees
from pcac_plugin.coders.exact import coder

rng = np.random.default_rng(0)
normals = rng.normal(size=(72, 3))
attributes = {
    "normals": (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32),
    "time": rng.integers(1, 3, 72).cumsum() * 1000 + 2**61,
    "label": rng.integers(0, 3, 72, np.uint8),
}
positions = np.char.mod("%.5g", rng.normal(size=(72, 3)) * 1e9).astype(float) / 1e9
positions[9] = np.nan
digest = hashlib.sha256()
for keep_order in (True, False):
    data = pcac.encode(pcac.Cloud(positions, attributes), keep_order=keep_order)
    digest.update(data + pcac.decode(data).attributes["normals"].tobytes())
coder._QUICK_POINTS = coder._SURVEY_POINTS = trees._LEAN_ROWS = 0
for effort in ("fast", "default"):
    data = pcac.encode(pcac.Cloud(positions, attributes, {"position_grid": None}), effort=effort)
    digest.update(data + pcac.decode(data).attributes["normals"].tobytes())
print(digest.hexdigest())
"""


def test_the_same_bytes_without_the_compiler():
    compiled, interpreted = (
        subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | {"NUMBA_DISABLE_JIT": off})
        for off in "01"
    )
    assert len(compiled.strip()) == 64
    assert compiled == interpreted
