"""The engineer overrules a campaign."""

import shutil

import pytest

import backanalysis
from backanalysis.campaign.strategy import Ruling
from backanalysis.campaign.view import open_campaign
from backanalysis.cli.campaign import _prompt
from backanalysis.errors import InputError, WaitingForUser
from tests.campaign.support import COHESION, FRICTION, runs_of, wedge_case


@pytest.fixture(scope="module")
def first_pause(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("paused")
    done = cli("run", wedge_case(folder), "--out", folder / "out", "--review", input="")
    assert done.returncode == 5 and "review of the narrowed ranges" in done.stderr
    return folder


@pytest.fixture
def out(first_pause, tmp_path):
    return shutil.copytree(first_pause, tmp_path / "copy") / "out"


def resume(out, reviewer=None):
    return backanalysis.run(out.parent / "case.toml", out, reviewer=reviewer)


def test_it_pauses_before_narrowing_and_before_the_answer(out, cli):
    with pytest.raises(WaitingForUser, match="narrowed ranges"):
        resume(out)
    assert backanalysis.status(out)["runs"]["ssr"] == 0
    assert cli("review", out, "--accept").returncode == 0
    with pytest.raises(WaitingForUser, match=r"(?s)review of the answer.*90% intervals"):
        resume(out)
    assert backanalysis.status(out)["state"] == "waiting" and not (out / "result.json").exists()
    backanalysis.review(out)
    assert resume(out).status == "calibrated"
    assert [each.kind for each in open_campaign(out).decisions].count("ruling") == 2
    with pytest.raises(InputError, match="not waiting"):
        backanalysis.review(out)


def test_the_engineers_ranges_are_searched_and_recorded(out, cli):
    assert cli("review", out, "--range", f"{FRICTION}=15,22", "--range", f"{COHESION}=6").returncode == 0
    result = resume(out, lambda proposal: Ruling())
    assert result.held_fixed[COHESION] == result.calibrated[COHESION] == 6
    assert result.srf == pytest.approx(1, abs=0.005)
    assert open_campaign(out).latest("narrowing")["by"] == "engineer"


def test_ranges_that_miss_the_limit_are_not_left_behind_the_engineers_back(out):
    backanalysis.review(out, {FRICTION: (25, 28)})
    result = resume(out, lambda proposal: Ruling())
    assert result.status == "not_established" and "towards lower strength" in result.summary
    assert all(25 <= float(row[FRICTION]) <= 28 for row in runs_of(out) if row["ssr"] == "true")


def test_more_runs_are_made_before_it_asks_again(out):
    before = len(runs_of(out))
    backanalysis.review(out, more_runs=7)
    with pytest.raises(WaitingForUser, match="narrowed ranges"):
        resume(out)
    assert len(runs_of(out)) >= before + 7


@pytest.mark.parametrize(("pause", "key", "value"), [(0, FRICTION, 17.7), (1, COHESION, 14)])
def test_holding_one_strength_finds_the_other(out, pause, key, value):
    rulings = iter([*[Ruling()] * pause, Ruling({key: (value, value)}), Ruling()])
    result = resume(out, lambda proposal: next(rulings))
    assert result.calibrated[key] == value and result.srf == pytest.approx(1, abs=0.005)
    assert {FRICTION, COHESION}.intersection(result.held_fixed) == {key}


def test_an_answer_held_outside_its_interval_says_so(out):
    backanalysis.review(out, {COHESION: (5, 5)})
    [warning] = resume(out, lambda proposal: Ruling()).warnings
    assert f"outside the 90% interval of {COHESION}" in warning


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ({FRICTION: (5, 20)}, "widen the range in the case file"),
        ({"steep.friction_deg": (1, 2)}, "not a ranged"),
    ],
)
def test_a_ruling_that_cannot_be_followed_is_refused(out, ranges, cause):
    with pytest.raises(InputError, match=cause):
        backanalysis.review(out, ranges)
    assert backanalysis.status(out)["review"]


def test_in_a_terminal_it_asks_until_it_understands(monkeypatch, capsys):
    proposal = {"subject": "answer", "text": "SRF 1.", "limits": {FRICTION: [10, 30], COHESION: [5, 15]}}
    wrong = ["yes please", f"{FRICTION}=5,22", "basal.fiction_deg=20", "20000"]
    replies = iter([*wrong, f"{FRICTION}=15,22; {COHESION}=6", "20", " Accept "])
    monkeypatch.setattr("typer.prompt", lambda text: next(replies))
    assert _prompt(proposal) == Ruling({FRICTION: (15, 22), COHESION: (6, 6)})
    said = capsys.readouterr().out
    assert all(cause in said for cause in ("write it as", "[10, 30]", "not a ranged", "1 and 10000"))
    assert [_prompt(proposal), _prompt(proposal)] == [Ruling(more_runs=20), Ruling()]
