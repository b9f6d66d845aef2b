"""The pool that large working arrays share."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st
from painted import painted_surface

import pcac_plugin as pcac
from pcac_plugin.model.efforts import LEARNED_EFFORTS
from pcac_plugin.numerics import memory
from pcac_plugin.numerics.page_pool import HUGE_PAGE, PagePool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the pool")


def test_a_view_keeps_its_pages_taken():
    pool = PagePool(2)
    view = pool.take(HUGE_PAGE + 1)[8:72].view(np.float32).reshape(4, 4).T[1:]
    assert pool.take(1) is None
    del view
    assert len(pool.take(2 * HUGE_PAGE)) == 2 * HUGE_PAGE


@given(st.lists(st.tuples(st.integers(1, 3 * HUGE_PAGE), st.integers(0, 3))))
def test_arrays_in_use_never_overlap(steps):
    pool, held = PagePool(6), {}
    for size, name in steps:
        if (taken := pool.take(size)) is not None:
            assert len(taken) == size
            assert taken.ctypes.data % HUGE_PAGE == 0
            assert not any(np.shares_memory(taken, other) for other in held.values())
            held[name] = taken


def test_threads_keep_what_they_wrote(monkeypatch):
    pool = PagePool(3)  # too small for all of them
    monkeypatch.setattr(memory, "shared_pool", lambda: pool)

    def is_kept(value):
        array = memory.aligned_empty((HUGE_PAGE,), np.uint8)
        array.fill(value)
        return (array == value).all()

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(is_kept, range(200)))


@pytest.mark.parametrize("q", [None, 16])
@pytest.mark.parametrize("effort", LEARNED_EFFORTS)
def test_coders_ignore_what_their_working_arrays_held_before(effort, q, monkeypatch):
    cloud, rng = painted_surface(70), np.random.default_rng(0)

    def coded_and_decoded(filling):
        class UsedPool:
            def take(self, size):
                return filling(size + 1024)[:size]

        monkeypatch.setattr(memory, "HUGE_PAGE", 0)
        monkeypatch.setattr(memory, "shared_pool", UsedPool)
        data = pcac.encode(cloud, q=q, effort=effort, keep_order=False)
        return data, pcac.decode(data).attributes["colors"].tobytes()

    clean = coded_and_decoded(lambda size: np.zeros(size, np.uint8))
    assert coded_and_decoded(lambda size: np.full(size, 255, np.uint8)) == clean
    assert coded_and_decoded(lambda size: rng.integers(256, size=size, dtype=np.uint8)) == clean
