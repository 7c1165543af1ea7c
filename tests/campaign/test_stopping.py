import pytest

from backanalysis.campaign.stopping import is_lopsided, judge
from backanalysis.case.campaign import CampaignSettings

GOOD = {
    "runs": 30,
    "stable": 15,
    "collapsed": 15,
    "balanced_accuracy": 0.9,
    "r2": 0.5,
    "importance": {"a": 0.7, "b": 0.3},
    "matter": ["a", "b"],
}


def last_of(*changes, **settings):
    history = []
    for change in changes:
        history.append(judge(GOOD | change, history, CampaignSettings(**settings)))
    return history[-1]


def test_two_good_checkpoints_stop_a_campaign():
    assert last_of({}, {})["stop"]
    assert last_of({"r2": None}, {"r2": None})["stop"]


def test_a_swap_between_tied_inputs_is_no_change_of_rank():
    assert last_of({"importance": {"a": 0.52, "b": 0.48}}, {"importance": {"a": 0.48, "b": 0.52}})["stop"]


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ([{}], "1 of 2 checkpoints"),
        ([{}, {"balanced_accuracy": 0.7}, {}], "1 of 2 checkpoints"),
        ([{}, {"runs": 29}], "29 of 30 runs"),
        ([{}, {"collapsed": 7}], "7 of 8 runs of the rarer outcome"),
        ([{}, {"balanced_accuracy": 0.79}], "balanced accuracy 0.79"),
        ([{}, {"r2": -0.1}], "displacement R2"),
        ([{}, {"importance": {"a": 0.3, "b": 0.7}}], "has not settled"),
        ([{}, {"importance": {"a": 1.0, "b": 0.0}, "matter": ["a"]}], "has not settled"),
    ],
)
def test_each_unmet_check_holds_it_and_is_named(changes, why):
    last = last_of(*changes)
    assert not last["stop"] and why in last["why"]


def test_a_regression_with_nothing_to_learn_is_waived_unless_more_is_asked_of_it():
    changes = [{"r2": -0.2}, {"r2": -0.2, "runs": 60}]
    last = last_of(*changes)
    assert last["stop"] and "waived" in last["why"]
    assert [check["name"] for check in last["checks"] if not check["passed"]] == ["displacement R2"]
    assert not last_of(*changes, regression_r2=0.1)["stop"]
    assert not last_of({"balanced_accuracy": 0.7}, changes[1])["stop"]


def test_runs_from_before_a_widening_do_not_make_the_new_ranges_lopsided():
    assert not is_lopsided({"runs": 30, "stable": 6, "collapsed": 84}, CampaignSettings())
    assert is_lopsided({"runs": 90, "stable": 6, "collapsed": 84}, CampaignSettings())
