import tempfile
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_temporary_folder(tmp_path_factory):
    """Failed runs are kept in the system's temporary folder, and these tests fail many on purpose."""
    folder = str(tmp_path_factory.mktemp("attempts"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield


@pytest.fixture(scope="session")
def simulated_rs3():
    if find_spec("rs3") is None:
        pytest.skip('RS3Scripting is not installed: pip install ".[rs3]"')
    from tests.adapters.simulated_rs3 import SimulatedRS3

    return SimulatedRS3
