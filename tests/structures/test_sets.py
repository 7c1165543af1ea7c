import json

import numpy as np
import pytest
from scipy.stats import vonmises_fisher

from backanalysis.files.orientations import read_orientations
from backanalysis.files.tables import read_table, write_table
from backanalysis.slope.orientation import dip_and_direction, upward_normal
from backanalysis.slope.sets import find_sets

PLANTED = [(88, 10, 150), (40, 185, 100), (8, 300, 60)]


def synthetic(seed, planted=PLANTED, random_joints=50):
    rng = np.random.default_rng(seed)
    poles = [vonmises_fisher(upward_normal(*plane), 50).rvs(count, rng) for *plane, count in planted]
    return dip_and_direction(np.concatenate([*poles, rng.normal(size=(random_joints, 3))]))


def degrees_apart(found, normal):
    cosine = abs(upward_normal(found.dip, found.dip_direction) @ normal) / np.linalg.norm(normal)
    return np.degrees(np.arccos(min(cosine, 1)))


@pytest.mark.parametrize("seed", range(4))
def test_planted_sets_are_found_among_random_joints(seed):
    sets, membership = find_sets(*synthetic(seed))
    assert len(sets) == 3
    planted = np.repeat(range(3), [count for *_, count in PLANTED])
    assert np.mean(membership[: len(planted)] == planted) > 0.95
    assert np.mean(membership[len(planted) :] == -1) > 0.4
    for found, (dip, direction, _) in zip(sets, PLANTED, strict=True):
        assert degrees_apart(found, upward_normal(dip, direction)) < 4
        assert found.scatter_deg == pytest.approx(81 / np.sqrt(50), rel=0.2)
        assert found.fisher_k == pytest.approx(50, rel=0.4)


@pytest.mark.parametrize("seed", range(4))
def test_random_joints_form_no_set(seed):
    assert find_sets(*synthetic(seed, [], 200))[0] == ()


def test_the_order_of_rows_changes_nothing():
    dip, direction = synthetic(0)
    np.testing.assert_array_equal(
        find_sets(dip[::-1], direction[::-1])[1][::-1], find_sets(dip, direction)[1]
    )


def test_quantities_weight_the_mean():
    (found,), _ = find_sets([40, 44], [90, 90], [3, 1], count=1)
    assert (found.dip, found.count) == pytest.approx((41, 4), abs=0.01)


@pytest.mark.parametrize(
    ("planes", "labelled"),
    [
        ("joints_roka/Fractures_geometry.xlsx", "joints_roka/Fracturse_sets_Dips.xlsx"),
        (
            "lastoni_rock_face/Fit_Lastoni_fractures_traces.xlsx",
            "lastoni_rock_face/Set_Lastoni_fractures_traces.xlsx",
        ),
    ],
)
def test_set_means_of_real_outcrops_lie_within_five_degrees_of_their_authors(shared, planes, labelled):
    mapped, theirs = read_orientations(shared(f"data/{planes}")), read_table(shared(f"data/{labelled}"))
    sets, _ = find_sets(mapped.dip, mapped.dip_direction)
    poles, labels = (
        upward_normal(theirs.numbers("dip"), theirs.numbers("dip direction")),
        np.array(theirs.texts("set")),
    )
    means = [np.linalg.svd(poles[labels == label])[2][0] for label in sorted(set(labels) - {""})]
    errors = [min(degrees_apart(found, mean) for found in sets) for mean in means]
    print(planes, [found.label for found in sets], np.round(errors, 1))
    assert len(sets) == len(means)
    assert max(errors) < 5


def test_the_command_finds_the_set_that_can_slide(cli, open_page, tmp_path):
    write_table(sheet := tmp_path / "sheet.csv", ["Dip", "Dip Direction"], zip(*synthetic(0), strict=True))
    done = cli("structures", sheet, "--face", "70/185", "--friction", 30, "--out", tmp_path, "--json")
    planar, _, toppling = json.loads(done.stdout)["modes"]
    assert (planar["critical_sets"], toppling["critical_sets"]) == ([[2]], [[1]])
    assert len(read_table(tmp_path / "planes_by_set.csv")) == 360
    assert "planar sliding" in open_page(tmp_path / "structures.html").locator(".answer").text_content()
    assert cli("structures", sheet, "--face", "70/185").returncode == 2
