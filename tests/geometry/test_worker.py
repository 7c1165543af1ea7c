"""The process in which gmsh runs."""

import subprocess
import sys
import time

import psutil
import pytest

from backanalysis.errors import InputError, SolverError
from backanalysis.slope import cutting
from tests.conftest import ROOT
from tests.geometry.slopes import WEDGE, cut

# Stands in for gmsh: it starts, says so, and never finishes a cut.
STUCK_GMSH = """
import os, pathlib, time
from unittest.mock import Mock
initialize = option = Mock()
def clear():
    pathlib.Path(__file__).with_name(f"{os.getpid()}.busy").touch()
    time.sleep(300)
"""


@pytest.fixture
def fake_gmsh(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return (tmp_path / "gmsh.py").write_text


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_missing_system_library_gives_the_install_line(fake_gmsh):
    fake_gmsh("raise OSError('libGLU.so.1: cannot open shared object file')")
    with pytest.raises(SolverError, match="(?s)libGLU.so.1.*apt-get install -y libglu1-mesa"):
        cut(WEDGE)


def test_a_crash_while_gmsh_loads_is_not_blamed_on_the_joints(fake_gmsh):
    fake_gmsh("import os; os._exit(139)")
    with pytest.raises(SolverError, match="gmsh cannot be loaded: it stopped unexpectedly"):
        cut(WEDGE)


def test_a_crash_in_gmsh_is_a_refusal(fake_gmsh):
    fake_gmsh(STUCK_GMSH.replace("time.sleep(300)", "os._exit(139)"))
    with pytest.raises(InputError, match="stopped unexpectedly"):
        cut(WEDGE)


def test_gmsh_is_stopped_at_the_time_limit(fake_gmsh, monkeypatch):
    fake_gmsh(STUCK_GMSH)
    monkeypatch.setattr(cutting, "TIME_LIMIT_S", 1)
    with pytest.raises(InputError, match="no result in 1 s"):
        cut(WEDGE)


def test_a_busy_gmsh_does_not_outlive_a_killed_parent(fake_gmsh, tmp_path):
    fake_gmsh(STUCK_GMSH)
    program = "from tests.geometry.slopes import *; cut(WEDGE)"
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT) as parent:
        busy = wait_for(lambda: next(tmp_path.glob("*.busy"), None))
        parent.kill()
    assert wait_for(lambda: has_ended(int(busy.stem)))
