"""The engine's short cuts against the plain equations that they stand for."""

from dataclasses import replace

import numpy as np
import pytest
import skfem
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from skfem.models.elasticity import lame_parameters, linear_elasticity

from backanalysis.case import load_case
from backanalysis.errors import InputError, SolverError
from backanalysis.slope.model import Rock
from backanalysis.slope.strength import BartonBandis, MohrCoulomb
from backanalysis.solver import Trial, adapter_for
from benchmarks.random_wedges import random_wedge
from solver_adapters.fe import engine, size
from solver_adapters.fe.memory import SpanCache
from solver_adapters.fe.session import FiniteElementSession
from solver_adapters.fe.stiffness import gap_operator, rock_stiffness
from solver_adapters.mesh.joint_law import JointLaw
from solver_adapters.mesh.loads import Loading
from solver_adapters.mesh.quadratic import quadratic_mesh
from tests.conftest import ROOT
from tests.fe.boxes import joint, solve, stack, tilted

WEDGE, PIT = (load_case(ROOT / "cases" / name / "case.toml") for name in ("wedge", "open_pit"))


def draws(case, count):
    random = np.random.default_rng(1)
    return [
        case.values({key: random.uniform(each.low, each.high) for key, each in case.ranged.items()})
        for _ in range(count)
    ]


@pytest.fixture(scope="module")
def wedge():
    return WEDGE.model(8)


def test_the_stiffness_is_scikit_fems():
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, (27, 3))
    mesh = stack([0, 1, 2], [0, 1, 2], [0, 1, 2], 1, lambda points: points + jitter)
    cells = mesh.cells[mesh.cell_block == 0]
    corners, tets = np.unique(cells[:, :4], return_inverse=True)
    theirs = skfem.MeshTet(mesh.nodes[corners].T, tets.reshape(-1, 4).T)
    basis = skfem.Basis(theirs, skfem.ElementVector(skfem.ElementTetP2()))
    expected = linear_elasticity(*lame_parameters(5e6, 0.3)).assemble(basis).toarray()

    nodes = np.unique(cells)
    order = 3 * nodes[KDTree(mesh.nodes[nodes]).query(basis.doflocs.T)[1]] + np.arange(basis.N) % 3
    ours = rock_stiffness(mesh, [Rock(25, 5e6, 0.3)])[order][:, order].toarray()
    assert ours == pytest.approx(expected, abs=1e-10 * expected.max())


@pytest.mark.parametrize("most_dense", [0, 10_000], ids=["sparse", "dense"])
def test_every_answer_balances_the_assembled_model(wedge, most_dense, monkeypatch):
    monkeypatch.setattr(engine, "DENSE_AT_MOST", most_dense)
    mesh = quadratic_mesh(wedge.mesh)
    loading, to_gaps = Loading(mesh), gap_operator(mesh)
    fast = engine.Engine(mesh, wedge.conditions(WEDGE.midpoint()), dense_at_once=most_dense)
    loose = np.isin(mesh.node_block, wedge.failing_blocks)
    for number, values in enumerate(draws(WEDGE, 12)):
        values |= {"basal.friction_deg": 19 + number, "rock.young_modulus_gpa": 3 + number % 5}
        conditions = wedge.conditions(values)
        moved = fast.solve(conditions, 2.0, False, exact_field=True).displacement.ravel()
        contacts, load = loading.contact_properties(conditions), loading.nodal_forces(conditions)
        law = JointLaw(contacts.stiffness, contacts.shear_strength)
        forces = law.respond((to_gaps @ moved).reshape(-1, 3), 1.0).traction * mesh.contacts.areas[:, None]
        internal = rock_stiffness(mesh, conditions.rocks) @ moved + forces.ravel() @ to_gaps
        residual = (internal.reshape(-1, 3) - load) * ~mesh.held
        borne = np.linalg.norm(forces, axis=1).sum() - load[loose, 2].sum()
        assert np.abs(residual[loose]).sum() < engine.TOLERANCE * borne
        assert np.abs(residual[~loose]).sum() < 1.01 * engine.TOLERANCE * borne
        assert np.linalg.norm(residual[loose].sum(axis=0)) < 4e-5 * borne


@pytest.mark.parametrize(
    ("case", "mesh_size_m", "count"), [(WEDGE, 8, 30), (PIT, 60, 6)], ids=["wedge", "pit"]
)
def test_answers_do_not_depend_on_the_runs_before(case, mesh_size_m, count):
    model = case.model(mesh_size_m)
    strong = {"basal.friction_deg": case.bounds("basal.friction_deg")[1]}
    trials = [
        Trial(values | (strong if number % 2 else {}), ssr=number % 3 == 0)
        for number, values in enumerate(draws(case, count))
    ]
    forwards = list(map(FiniteElementSession(model).solve, trials))
    backwards = list(map(FiniteElementSession(model).solve, trials[::-1]))[::-1]
    assert {each.outcome for each in forwards} == {"stable", "collapsed"}
    for one, other in zip(forwards, backwards, strict=True):
        assert one.outcome == other.outcome
        assert (one.srf or 0) == pytest.approx(other.srf or 0, rel=1e-3)
        assert (one.max_displacement_m or 0) == pytest.approx(other.max_displacement_m or 0, rel=2e-3)
        assert [each.block for each in one.moving] == [each.block for each in other.moving]


def test_a_session_that_turns_dense_gives_the_same_answers(wedge):
    trials = [Trial(values, ssr=True) for values in draws(WEDGE, 4)]
    expected = [outcome.srf for outcome in map(FiniteElementSession(wedge).solve, trials)]
    session = FiniteElementSession(wedge, dense_at_once=0)
    assert not session._engine._space.is_dense
    assert [session.solve(trial).srf for trial in trials] == pytest.approx(expected, rel=1e-3)
    assert session._engine._space.is_dense


def test_a_new_poisson_ratio_gives_what_a_fresh_model_gives():
    mesh = stack([0, 1, 2], [0, 1, 2], [-1, 0, 1], 1)
    usual = tilted(15, joint(35), young=1e4)
    other = replace(usual, rocks=(Rock(25, 1e4, 0.45),))
    reused = engine.Engine(mesh, usual).solve(other, np.inf, False).displacement
    assert reused == pytest.approx(solve(mesh, other).displacement, abs=1e-3 * np.abs(reused).max())
    assert reused != pytest.approx(solve(mesh, usual).displacement, abs=1e-2 * np.abs(reused).max())


def test_refining_the_mesh_settles_the_displacement_and_keeps_the_factor():
    trial = Trial(WEDGE.values({"basal.friction_deg": 25}), ssr=True)
    coarse, middle, fine = (FiniteElementSession(WEDGE.model(h)).solve(trial) for h in (16, 8, 4))
    errors = [abs(each.max_displacement_m / fine.max_displacement_m - 1) for each in (coarse, middle)]
    assert errors[1] < min(errors[0], 0.01)
    assert [coarse.srf, middle.srf] == pytest.approx([fine.srf] * 2, rel=0.005)


def test_an_equilibrium_that_needs_vast_movement_is_not_called_stable(wedge):
    far_too_soft = {"basal.normal_stiffness_mpa_m": 0.05, "steep.normal_stiffness_mpa_m": 0.05}
    values = WEDGE.midpoint() | {"basal.friction_deg": 30} | far_too_soft
    outcome = FiniteElementSession(wedge).solve(Trial(values))
    assert (outcome.outcome, outcome.max_displacement_m) == ("inconclusive", None)
    assert "units" in outcome.message


@pytest.mark.parametrize("strength", [MohrCoulomb.from_degrees(8, 25), BartonBandis(8, 5e4, 25)])
def test_the_joint_tangent_is_the_slope_of_the_law(strength):
    random = np.random.default_rng(2)
    gap, change = random.normal(0, [3e-4, 2e-3, 2e-3], (200, 3)), random.normal(0, 1e-10, (200, 3))
    law = JointLaw(np.tile([5e5, 5e4, 5e4], (200, 1)), strength.shear_strength)
    response = law.respond(gap, 0.9)
    by_gap, by_scale = law.tangent(response)
    assert 0 < (response.closed & response.slipping).sum() < response.closed.sum() < 200
    difference = law.respond(gap + change, 0.9 + 1e-7).traction - response.traction
    assert np.einsum("pij,pj->pi", by_gap, change) + 1e-7 * by_scale == pytest.approx(difference, abs=1e-9)


@given(seed=st.integers(0, 1000), rank=st.integers(1, 5))
def test_a_linear_map_is_called_once_for_each_new_direction(seed, rank):
    random = np.random.default_rng(seed)
    matrix, basis, calls = random.normal(size=(7, 20)), random.normal(size=(rank, 20)), []
    cached = SpanCache(lambda vector: calls.append(1) or matrix @ vector, slice(None))
    for vector in random.normal(size=(12, rank)) @ basis:
        assert cached(vector, 1e-8) == pytest.approx(matrix @ vector, abs=1e-6)
    assert len(calls) == rank


def test_the_size_of_a_model_is_known_before_it_is_built(wedge):
    assert size.unknowns(wedge.mesh) == pytest.approx(quadratic_mesh(wedge.mesh).unknowns, rel=0.05)


def test_a_model_past_the_limit_or_the_memory_is_refused(wedge, monkeypatch):
    adapter = adapter_for(WEDGE)
    monkeypatch.setattr(size, "MOST_UNKNOWNS", 1000)
    with pytest.raises(InputError, match="solver.mesh_size_m.*limit is 1,000"):
        adapter.prepare(WEDGE)
    monkeypatch.setattr(size, "session_bytes", lambda mesh: 10**14)
    with pytest.raises(SolverError, match="GB is free"), adapter.open(wedge):
        pass


def test_a_twisting_wedge_gets_no_credit_for_strength_that_needs_vast_slip():
    case = random_wedge(1000)
    strengths = {"a.friction_deg": 31.5, "b.friction_deg": 23.5, "a.cohesion_kpa": 5, "b.cohesion_kpa": 5}
    session = FiniteElementSession(case.model())
    reduced = session.solve(Trial(case.values(strengths), ssr=True))
    assert reduced.outcome == session.solve(Trial(case.values(strengths))).outcome == "collapsed"
    # Just stronger than that SRF says, it stands, and within the range of a small-displacement model.
    scale = 1.01 / reduced.srf
    stronger = {
        key: np.degrees(np.arctan(scale * np.tan(np.radians(value)))) if "friction" in key else scale * value
        for key, value in strengths.items()
    }
    assert session.solve(Trial(case.values(stronger))).outcome == "stable"


def test_a_mesh_far_coarser_than_the_default_is_doubted(wedge):
    assert not wedge.warnings
    assert "--converge" in WEDGE.model(3 * WEDGE.model(coarse=True).mesh_size_m).warnings[0]
