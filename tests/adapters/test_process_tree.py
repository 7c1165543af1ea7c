import signal
import subprocess
import sys

import psutil
import pytest

from solver_adapters.outside.attempt import Attempt, RunFailed
from tests.adapters.support import eventually

# A solver whose own child leaves its process group and ignores a polite request to end.
SOLVER = """
import os, pathlib, signal, subprocess, sys, time
if sys.argv[1] == "child":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    pathlib.Path("part").write_text(f"{sys.argv[2]} {os.getpid()}")
    os.rename("part", "pids")
else:
    detach = sys.argv[1] == "hang" or sys.platform != "darwin"
    subprocess.Popen([sys.executable, "-S", "solver.py", "child", str(os.getpid())], start_new_session=detach)
while sys.argv[1] != "leave" or not os.path.exists("pids"):
    time.sleep(0.1)
"""
CALLER = """
import pathlib, signal, sys
from solver_adapters.outside.attempt import Attempt
signal.signal(signal.SIGINT, signal.default_int_handler)
Attempt(pathlib.Path.cwd()).run([sys.executable, "-S", "solver.py", "hang"], 600)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    return tmp_path


def survivors(folder):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for pid in map(int, (folder / "pids").read_text().split()) if alive(pid)]


def test_a_timeout_ends_the_whole_tree(folder):
    with pytest.raises(RunFailed, match="limit of 6 s") as failure:
        Attempt(folder).run([sys.executable, "-S", "solver.py", "hang"], 6)
    assert failure.value.reason == "timeout"
    assert eventually(lambda: not survivors(folder))


def test_what_a_finished_solver_leaves_running_is_ended(folder):
    assert Attempt(folder).run([sys.executable, "-S", "solver.py", "leave"], 600) == 0
    assert eventually(lambda: not survivors(folder))


@pytest.mark.parametrize("how", ["killed", "interrupted"])
def test_the_tree_ends_with_its_caller(folder, how):
    if how == "interrupted" and sys.platform == "win32":
        pytest.skip("Windows cannot send Ctrl-C to one process")
    with subprocess.Popen([sys.executable, "-c", CALLER], cwd=folder, stderr=subprocess.DEVNULL) as caller:
        try:
            assert eventually((folder / "pids").exists)
            assert len(survivors(folder)) == 2
        finally:
            caller.kill() if how == "killed" else caller.send_signal(signal.SIGINT)
    assert eventually(lambda: not survivors(folder))


def test_arguments_reach_the_program_untouched_and_its_input_is_closed(tmp_path):
    attempt = Attempt(tmp_path)
    script = "import sys; print(sys.argv[1], repr(sys.stdin.read())); sys.exit(3)"
    assert attempt.run([sys.executable, "-S", "-c", script, "$HOME; *"], 600) == 3
    assert attempt.read("stdout.txt") == "$HOME; * ''\n"
