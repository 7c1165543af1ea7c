"""Each load and strength law as a range, through a case file, on rigid blocks and on finite elements."""

from pathlib import Path

import pytest

from backanalysis.case import PHYSICS, parse_case
from backanalysis.errors import InputError
from backanalysis.solver import Adapter, Capabilities, Trial, adapter_for

# Without cohesion, since a joint that opens in part would lose it in the meshed model alone.
FRICTION = "friction_deg = 35\ncohesion_kpa = 0\n"
WEDGE = """
solver.mesh_size_m = 14
slope = {face = "65/185", upper_face = "12/195", height_m = 40}
rock = {unit_weight_kn_m3 = 25, young_modulus_gpa = 20, poisson_ratio = 0.25}

[[joints]]
name = "bedding"
orientation = "45/105"
set = "all"

[[joints]]
name = "fault"
orientation = "70/235"
set = "all"

[sets.all]
normal_stiffness_mpa_m = 100
stiffness_ratio = 0.1
"""
CRACK = '[[joints]]\nname = "crack"\ntension_crack = true\norientation = "70/165"\ndistance_m = 12\n'
RANGED = {
    "table": FRICTION + "[water]\nelevation_m = [15, 30]",
    "ru": FRICTION + "[water]\nru = [0.05, 0.2]",
    "uniform": FRICTION + "[water]\npressure_kpa = {bedding = [0, 20], fault = 5}",
    "saturated": FRICTION + '[water]\nmodel = "saturated"\nunit_weight_kn_m3 = [9.81, 12]',
    "filled_crack": FRICTION + CRACK + "[water]\nfill_fraction = [0.3, 1]",
    "seismic": FRICTION + "[seismic]\ncoefficient_g = [0, 0.2]\ntrend_deg = [150, 190]",
    "bolts": FRICTION + "[forces.bolts]\nforce_kn = [0, 40000]\ntrend_deg = 340\nplunge_deg = 10",
    "surcharge": FRICTION
    + "[water]\nru = 0.2\n"
    + "[surcharges.dump]\npressure_kpa = [0, 200]\noutline = [[-99, 25], [99, 25], [0, 300]]",
    "domains": FRICTION
    + "[water]\npressure_kpa.bedding = 40\n"
    + '[domains.cap]\nside = "above"\npoint = [0, 0, 30]\n'
    + "unit_weight_kn_m3 = [18, 25]\nyoung_modulus_gpa = [5, 20]",
    "barton_bandis": "jrc = [2, 8]\njcs_mpa = 50\nresidual_friction_deg = 25",
    "residual": FRICTION + "residual_friction_deg = 25\nresidual_factor = [0, 1]",
    "bridges": FRICTION + "bridge_fraction = [0, 0.02]\nbridge_cohesion_kpa = 200\nbridge_friction_deg = 50",
}
EXCAVATED = FRICTION + "[initial_stress]\nhorizontal_ratio = [0.5, 1]\n[points]\ncrest = [0, 19, 39]"


def wedge(tables, solver):
    return parse_case(WEDGE + tables, "wedge.toml", Path(), solver)


def at_both_ends(case):
    adapter = adapter_for(case)
    ends = [{key: getattr(value, end) for key, value in case.parameters.items()} for end in ("low", "high")]
    with adapter.open(adapter.prepare(case)) as session:
        return [session.solve(Trial(values, ssr=True)) for values in ends]


@pytest.mark.parametrize("name", RANGED)
def test_both_solvers_feel_a_range_alike(name):
    rigid, meshed = (
        [outcome.srf for outcome in at_both_ends(wedge(RANGED[name], solver))]
        for solver in ("limit-equilibrium", "fe")
    )
    assert abs(rigid[1] / rigid[0] - 1) > 0.02
    assert meshed == pytest.approx(rigid, rel=0.01)


def test_more_horizontal_stress_moves_the_crest_further_into_the_pit():
    relaxed, stressed = at_both_ends(wedge(EXCAVATED, "fe"))
    assert stressed.point_displacements_m["crest"][1] < relaxed.point_displacements_m["crest"][1] < 0
    rigid = at_both_ends(wedge(FRICTION, "limit-equilibrium"))[0]
    assert [relaxed.srf, stressed.srf] == pytest.approx([rigid.srf] * 2, rel=0.01)


def test_a_solver_refuses_by_name_whatever_it_does_not_model(monkeypatch):
    class DryOnly(Adapter):
        def capabilities(self, case):
            return Capabilities(physics=frozenset())

    with pytest.raises(InputError, match="cannot model initial_stress, monitoring_points"):
        adapter_for(wedge(EXCAVATED, "limit-equilibrium"))
    monkeypatch.setattr("backanalysis.solver.find_adapter", lambda name: DryOnly())
    refused = set()
    for tables in (*RANGED.values(), EXCAVATED):
        with pytest.raises(InputError, match="cannot model") as error:
            adapter_for(wedge(tables, "fe"))
        refused |= {name for name in PHYSICS if name in str(error.value)}
    assert refused == PHYSICS
