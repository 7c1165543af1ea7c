"""Installs the adapter that the manual prints, into a folder of its own, and uses it."""

import json
import os
import re
import subprocess
import sys
import tomllib
from zipfile import ZipFile

import pytest

from tests.adapters.support import CASES

MANUAL = (CASES.parent / "docs" / "writing-an-adapter.md").read_text(encoding="utf-8")
FILES = dict(
    re.findall(r"`(\w+\.\w+)`[^`\n]*(?:`\w+`)?:\n\n(?:<!--[ a-z]*-->\n)?```\w+\n(.*?)```", MANUAL, re.DOTALL)
)


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """Options that run a process as the user who installed the package."""
    folder = tmp_path_factory.mktemp("package")
    for name in ("case.toml", "test_slab.py"):
        (folder / name).write_text(FILES[name])
    ((group, points),) = tomllib.loads(FILES["pyproject.toml"])["project"]["entry-points"].items()
    points["broken"] = "no_such_module:Adapter"
    # Building the wheel by hand needs no network.
    wheel = folder / "slab_solver-1.0-py3-none-any.whl"
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: slab-solver\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
        "entry_points.txt": "\n".join([f"[{group}]", *map(" = ".join, points.items())]),
    }
    with ZipFile(wheel, "w") as archive:
        archive.writestr("slab_solver.py", FILES["slab_solver.py"])
        for name, text in about.items():
            archive.writestr(f"slab_solver-1.0.dist-info/{name}", text)
    pytest.importorskip("pip")
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--target", folder / "site", wheel]
    subprocess.run(install, check=True, capture_output=True)
    return {"cwd": folder, "env": {**os.environ, "PYTHONPATH": str(folder / "site")}}


def test_solvers_lists_it_and_says_why_others_cannot_run(cli, user):
    env = {**user["env"], "BACKANALYSIS_SFEPY_PYTHON": "no-such-python"}
    listed = {solver["name"]: solver for solver in json.loads(cli("solvers", "--json", env=env).stdout)}
    assert set(listed) >= {"command", "fe", "limit-equilibrium", "rs3", "sfepy", "slab"}
    assert listed["slab"]["can_run"] and listed["slab"]["summary"] == "A rigid slab on one joint."
    assert not listed["broken"]["can_run"] and "no_such_module" in listed["broken"]["why_not"]
    assert not listed["sfepy"]["can_run"] and "no-such-python" in listed["sfepy"]["why_not"]


def test_it_solves_a_case(cli, user):
    done = cli("solve", "case.toml", "--ssr", "--json", "--set", "basal.friction_deg=30", **user)
    assert json.loads(done.stdout)["srf"] == pytest.approx(1.1598, abs=1e-4)


def test_the_contract_passes_it_and_fails_an_adapter_that_misreports(user):
    (user["cwd"] / "test_wrong.py").write_text(
        "import dataclasses, pytest, slab_solver, test_slab\n"
        "class Wrong(slab_solver.SlabAdapter):\n"
        "    def solve(self, *run):\n"
        "        return dataclasses.replace(super().solve(*run), max_displacement_m=9.0)\n"
        "class TestWrong(test_slab.TestSlab):\n"
        "    adapter = pytest.fixture(scope='class')(classmethod(lambda cls: Wrong()))\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "test_slab.py", "test_wrong.py"]
    report = subprocess.run(command, capture_output=True, text=True, **user).stdout
    assert "1 failed, 17 passed" in report, report
    assert "FAILED test_wrong.py::TestWrong::test_a_weak_slope" in report
