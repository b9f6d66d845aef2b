"""Threads and forks."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from container.clouds import assert_same_points, by_id, scanned

import pcac_plugin as pcac

FORK_DURING_FIRST_CALL = """
import os, sys, threading, time
import pcac_plugin as pcac

def work():
    import numpy
    points = numpy.arange(3000).reshape(-1, 3) ** 2 % 1001
    return (pcac.decode(pcac.encode(points)).positions == points).all()

import numpy
thread = threading.Thread(target=work)
thread.start()
while sys.argv[1] not in sys.modules:
    time.sleep(0.001)
if not (child := os.fork()):
    os._exit(0 if work() else 1)
thread.join()
sys.exit(os.waitpid(child, 0)[1])
"""


def test_threads_can_share_a_writer(small_chunks, tmp_path):
    cloud = scanned(8000)
    with pcac.open(tmp_path / "a.pcac", "w") as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.write, [cloud.take(part) for part in np.array_split(np.arange(8000), 16)]))
    assert_same_points(by_id(pcac.read(tmp_path / "a.pcac")), cloud)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("importing", ["construct", "numba"])
def test_a_fork_during_another_threads_first_call(importing):
    subprocess.run([sys.executable, "-c", FORK_DURING_FIRST_CALL, importing], check=True, timeout=300)
