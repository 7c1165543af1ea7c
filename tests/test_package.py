"""What the package declares against what it imports."""

import ast
import importlib
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement

from tests.conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# These are named in calls to pandas, geopandas or `importlib`, which import them.
LOADED_BY_OTHERS = {"lightgbm", "openpyxl", "plotly", "pyogrio", "xgboost"}


def canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def declared(requirements):
    parsed = map(Requirement, requirements)
    return {canonical(each.name) for each in parsed if not each.marker or each.marker.evaluate()}


REQUIRED = declared(PROJECT["dependencies"])


@pytest.fixture(scope="module")
def imported():
    """Each installed distribution that the source imports, with the modules that it is imported as."""
    modules = set()
    for path in (*ROOT.glob("backanalysis/**/*.py"), *ROOT.glob("solver_adapters/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.split(".")[0])
    modules |= LOADED_BY_OTHERS
    modules -= {*sys.stdlib_module_names, "backanalysis", "solver_adapters"}
    owners = packages_distributions()
    return {canonical(owner): module for module in modules for owner in owners.get(module, [])}


def test_every_dependency_is_used(imported):
    assert set(imported) >= REQUIRED


def test_every_import_is_declared(imported):
    extras = declared(each for group in PROJECT["optional-dependencies"].values() for each in group)
    assert set(imported) - REQUIRED - extras - {"sfepy"} == set()


def test_every_dependency_imports(imported):
    for name in REQUIRED:
        assert importlib.import_module(imported[name])
