import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.browser"]

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared():
    """Gives the path of reference data kept beside the checkout, and skips the test if it is absent."""

    def find(relative):
        path = ROOT.parent / "shared" / relative
        if not path.exists():
            pytest.skip(f"the reference data ../shared/{relative} is not beside this checkout")
        return path

    return find


@pytest.fixture(scope="session")
def cli():
    """Runs the command line as a user would, and fails on any traceback."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "backanalysis", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
