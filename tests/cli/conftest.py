import shlex

import pytest
from click.testing import CliRunner

import pcac_plugin as pcac
from benchmarks import generated
from pcac_plugin import cli


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and checks its exit code and that each error is one line."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0, errors=1, input=None):
        result = CliRunner().invoke(cli.pcac, shlex.split(line), input, prog_name="pcac", catch_exceptions=False)
        assert result.exit_code == code, result.output
        if code and errors is not None:
            lines = [line for line in result.stderr.splitlines() if not line.startswith("left ")]  # about sidecars
            assert [line[:6] for line in lines] == ["pcac: "] * errors
        return result

    return run


@pytest.fixture
def cloud(tmp_path):
    """The cloud in a.ply."""
    cloud = generated.voxels(2500)
    pcac.write(tmp_path / "a.ply", cloud)
    return cloud
