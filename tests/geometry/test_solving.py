"""The geometry under the solvers: what must not change the SRF, and walls that must not break them."""

import shutil

import numpy as np
import pandas as pd
import pytest

import backanalysis
from backanalysis.case import load_case
from benchmarks.random_walls import CAUSES, attempt
from cases.surveyed_pit import build as surveyed_pit
from tests.conftest import ROOT
from tests.geometry.slopes import BENCH, joint, write_case
from tests.geometry.test_surveys import cloud
from tests.geometry.test_surveys import joints as surveyed_joints

WALL = {
    "slope": {"face": "70/180", "benches": 2, "bench_height_m": 10, "berm_width_m": 3, "toe": [0, 0, 0]},
    "joints": [*BENCH["joints"], joint("back", "80/170", [0, 16, 20])],
    "solver": {"mesh_size_m": 8},
}


def turning(turn_deg):
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def placed(tables, turn_deg=0.0, shift=(0, 0, 0)):
    def moved(key, value):
        if key in ("toe", "point", "centre"):
            return (turning(turn_deg) @ value + shift).tolist()
        if key in ("face", "orientation"):
            dip, direction = value.split("/")
            return f"{dip}/{(float(direction) + turn_deg) % 360}"
        return value

    slope, *joints = ({k: moved(k, v) for k, v in t.items()} for t in (tables["slope"], *tables["joints"]))
    return tables | {"slope": slope, "joints": joints}


VARIANTS = {
    "moved 7,500 km": placed(WALL, shift=(500_000, 7_500_000, 3_000)),
    "rotated": placed(WALL, turn_deg=217.3),
    "joints reordered": WALL | {"joints": WALL["joints"][::-1]},
    "1 mm under the toe": WALL
    | {"joints": [WALL["joints"][0] | {"point": [0, 0, -0.001]}, *WALL["joints"][1:]]},
}


def srf(tables, folder, solver):
    return backanalysis.solve(write_case(tables, folder), ssr=True, solver=solver).srf


@pytest.mark.parametrize("solver", ["limit-equilibrium", "fe"])
def test_place_bearing_order_and_a_millimetre_leave_the_srf_alone(tmp_path, solver):
    reference = srf(WALL, tmp_path, solver)
    changes = {name: srf(tables, tmp_path, solver) / reference - 1 for name, tables in VARIANTS.items()}
    assert changes == pytest.approx(dict.fromkeys(VARIANTS, 0), abs=0.005)


def test_moving_and_turning_a_rough_survey_with_its_joints_leaves_the_srf_alone(tmp_path):
    points = cloud(1)
    points[:, 2] += np.random.default_rng(0).normal(0, 0.1, len(points))
    slope = {"surface": "wall.xyz", "centre": [0, 10, 10], "size_m": [60, 50]}
    factors = []
    for turn_deg, shift in ((0, (0, 0, 0)), (217.3, (500_000, 7_500_000, 3_000))):
        np.savetxt(tmp_path / "wall.xyz", points @ turning(turn_deg).T + shift, fmt="%.3f")
        tables = placed({"slope": slope, "joints": surveyed_joints(0)}, turn_deg, shift)
        factors.append(srf(tables, tmp_path, "limit-equilibrium"))
    assert factors[1] == pytest.approx(factors[0], rel=0.005)


@pytest.mark.parametrize("seed", [9, 10, 12, 21, 99, 118])
def test_a_random_wall_solves_or_is_refused_with_a_known_cause(tmp_path, seed):
    result = attempt(seed, "limit-equilibrium", tmp_path)
    assert result.startswith("solved") or result.removeprefix("refused: ") in CAUSES


def test_the_surveyed_example_has_the_volume_that_its_later_survey_lacks(tmp_path):
    shutil.copy(ROOT / "cases" / "surveyed_pit" / "case.toml", tmp_path)
    surveyed_pit.build(tmp_path, columns=201, rows=126)
    rock = load_case(tmp_path).geometry.cut(coarse=True)
    (observed,) = rock.observed_blocks
    assert rock.blocks[observed].volume_m3 == pytest.approx(rock.failed_volume_m3, rel=0.03)
    assert not rock.warnings


def test_a_real_outcrop_cut_by_its_mapped_fractures_solves_alike_on_both_solvers(shared, tmp_path):
    # One of the few places where the mapped fractures free a wedge. The four longest there run right through.
    folder, centre = shared("data/lastoni_rock_face"), [276772, 5151642, 2387.6]
    mapped = pd.read_excel(folder / "Fit_Lastoni_fractures_traces.xlsx")
    nearby = mapped[np.hypot(mapped.Xcenter - centre[0], mapped.Ycenter - centre[1]) < 1.2]
    joints = [
        joint(f"F{row.Index}", f"{row.Dip}/{row.DipDirection}", [row.Xcenter, row.Ycenter, row.Zcenter])
        for row in nearby.nlargest(4, "Radius").itertuples()
    ]
    slope = {"surface": str(folder / "Lastoni_Pointcloud_3cm.txt"), "centre": centre, "size_m": [2, 2]}
    tables = {"slope": slope | {"tolerance_m": 0.05}, "joints": joints, "solver": {"mesh_size_m": 0.15}}
    rigid, elastic = (
        backanalysis.solve(write_case(tables, tmp_path), True, solver, {"all.cohesion_kpa": 0.5})
        for solver in ("limit-equilibrium", "fe")
    )
    assert elastic.srf == pytest.approx(rigid.srf, rel=0.01)
