import errno
import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from container.clouds import scattered

import pcac_plugin as pcac
from pcac_plugin.runtime.atomic import replacing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits, links and pipes")


@pytest.fixture(params=["nameless", "named"])
def path(request, tmp_path, monkeypatch):
    """An old file, to be replaced through either kind of temporary file."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE")
    (tmp_path / "a.pcac").write_bytes(b"old")
    return tmp_path / "a.pcac"


def assert_untouched(path):
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_a_full_disk(path):
    import resource

    cloud = scattered(3000)
    pcac.encode(cloud)  # compile before files are limited
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(OSError, match=r"a\.pcac") as caught:
            pcac.write(path, cloud)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert caught.value.errno == errno.EFBIG
    assert_untouched(path)


def test_an_interrupt(path, small_chunks):
    with pytest.raises(KeyboardInterrupt), pcac.open(path, "w") as writer:
        writer.write(scattered(2000))
        raise KeyboardInterrupt
    assert_untouched(path)


def test_a_writer_that_is_never_closed(path):
    pcac.open(path, "w").write(scattered(5))
    gc.collect()
    assert_untouched(path)


def test_a_kill_during_a_write(tmp_path):
    path = tmp_path / "a.pcac"
    path.write_bytes(b"old")
    script = (
        "import sys; from pcac_plugin.runtime.atomic import replacing\n"
        "with replacing(sys.argv[1]) as file: file.write(bytes(99999)); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"\n"
        child.kill()
    assert path.read_bytes() == b"old"


def test_two_writers_on_one_path(path):
    clouds = [scattered(300, seed) for seed in range(2)]
    whole = [pcac.encode(cloud) for cloud in clouds]

    def write_and_look(cloud):
        pcac.write(path, cloud)
        return path.read_bytes() in whole

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_look, clouds * 6))
    assert list(path.parent.iterdir()) == [path]


def test_links_and_permissions_are_kept(path):
    link = path.with_name("link.pcac")
    link.symlink_to(path)
    path.chmod(0o640)
    pcac.write(link, scattered(3))
    assert link.is_symlink()
    assert (pcac.info(path).count, path.stat().st_mode & 0o777) == (3, 0o640)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        with replacing(tmp_path / "pipe") as file:
            file.write(b"new")
    assert received.result() == b"new"
    assert (tmp_path / "pipe").is_fifo()


def test_errors_name_the_target(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/a\.pcac"):
        pcac.write(tmp_path / "absent" / "a.pcac", scattered(1))
    (tmp_path / "b.pcac").mkdir()
    with pytest.raises(IsADirectoryError, match=r"b\.pcac"):
        pcac.write(tmp_path / "b.pcac", scattered(1))


@pytest.mark.parametrize("call", ["convert", "recover"])
def test_output_onto_the_input_is_refused(tmp_path, call):
    path = tmp_path / "a.pcac"
    pcac.write(path, scattered(3))
    (tmp_path / "soft.pcac").symlink_to(path)
    (tmp_path / "hard.pcac").hardlink_to(path)
    for name in ("a.pcac", "soft.pcac", "hard.pcac"):
        with pytest.raises(shutil.SameFileError):
            getattr(pcac, call)(path, tmp_path / name)
    with path.open("rb") as file, pytest.raises(shutil.SameFileError):
        getattr(pcac, call)(file, path)
