import pytest

from backanalysis.case import load_case
from solver_adapters.contract import AdapterContract
from tests.adapters.support import command_case, require_sfepy, rs3_case, wedge_case


class Contract(AdapterContract):
    stable = {"basal.friction_deg": 30}
    collapsing = {"basal.friction_deg": 15}

    @pytest.fixture(scope="class")
    @classmethod
    def case(cls, tmp_path_factory, request):
        return load_case(cls.write(tmp_path_factory.mktemp("case"), request))


class TestCommand(Contract):
    @staticmethod
    def write(folder, request):
        return command_case(folder)


class TestRS3(Contract):
    @staticmethod
    def write(folder, request):
        server = request.getfixturevalue("simulated_rs3")().__enter__()
        request.addfinalizer(server.__exit__)
        return rs3_case(folder, server)


class TestLimitEquilibrium(Contract):
    @staticmethod
    def write(folder, request):
        return wedge_case(folder, "limit-equilibrium")


class TestFiniteElements(Contract):
    @staticmethod
    def write(folder, request):
        return wedge_case(folder, "fe")


class TestSfePy(Contract):
    @staticmethod
    def write(folder, request):
        require_sfepy()
        return wedge_case(folder, "sfepy")
