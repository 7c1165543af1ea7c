import pytest

from backanalysis.campaign.stopping import judge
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


def last_of(*changes):
    history = []
    for change in changes:
        history.append(judge(GOOD | change, history, CampaignSettings()))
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
