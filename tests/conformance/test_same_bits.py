"""The vectors decode alike however the kernels are compiled, whichever BLAS is loaded, on any number of threads."""

import platform

import pytest
from conformance import suite


def assert_conforms(names, threads=1, **variables):
    vectors = suite.vectors()
    found = suite.run_module("suite", str(threads), *names, **variables)
    assert [name for name in names if found[name] != vectors[name]["expect"]] == []


def test_without_the_compiler():
    """Only the small vectors, since plain Python takes many minutes over them all."""
    assert_conforms(suite.names_up_to(60), NUMBA_DISABLE_JIT="1")


def test_compiled_for_a_generic_processor():
    assert_conforms(suite.vectors(), **suite.OTHERWISE_COMPILED)


@pytest.mark.parametrize(("blas", "threads"), [("Nehalem", 1), ("Sandybridge", 2), ("Haswell", 7)])
def test_blas_kernels_and_threads(blas, threads):
    variables = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], str(threads))
    if platform.machine() in ("x86_64", "AMD64"):
        variables["OPENBLAS_CORETYPE"] = blas
    assert_conforms(suite.vectors(), threads, **variables)
