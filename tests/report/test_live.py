from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from rich.console import Console

import backanalysis
from backanalysis.api.reports import serve, watch
from backanalysis.campaign import status as statuses
from backanalysis.errors import InputError
from backanalysis.report.campaign.terminal import status_view


def test_the_live_page_follows_the_campaign_without_a_reload(waiting, open_page):
    with serve(waiting) as address:
        page = open_page(address)
        assert page.locator(".tiles strong").first.text_content() == "Waiting"
        backanalysis.review(waiting)
        backanalysis.run(waiting.parent / "case.toml", waiting, "limit-equilibrium", jobs=1)
        page.locator(".tiles strong", has_text="Calibrated").wait_for()
        page.locator("#learning_curves .main-svg").first.wait_for()
        page.close()


def test_the_server_gives_only_its_page_and_only_under_its_own_name(forest):
    def answer(path, **headers):
        connection = HTTPConnection(place.hostname, place.port, timeout=120)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            return response.status

    with serve(forest) as address:
        place = urlsplit(address)
        assert place.hostname == "127.0.0.1"
        assert [answer("/body"), answer("/runs.csv"), answer("/", Host="example.invalid")] == [200, 404, 403]
        with pytest.raises(InputError, match="cannot listen"), serve(forest, place.port):
            pass


def test_watch_reports_each_change_once_and_ends_with_the_campaign(monkeypatch):
    seen = iter(
        [{"state": "running", "runs": count} for count in (1, 1, 2)] + [{"state": "calibrated", "runs": 3}]
    )
    monkeypatch.setattr(statuses, "read_status", lambda folder: next(seen))
    assert [status["runs"] for status in watch("folder", interval_s=0)] == [1, 2, 3]


def test_watch_writes_plain_lines_to_a_log(forest, cli):
    log = cli("watch", forest, timeout=300).stdout
    assert "balanced accuracy" in log
    assert "State: calibrated" in log
    assert "\x1b" not in log


def test_the_terminal_view_takes_no_name_for_markup(forest):
    status = backanalysis.status(forest) | {"why": "[red]because[/red]"}
    status["checkpoints"][-1]["importance"] = {"[bold]x": 1.0}
    status["checkpoints"][-1]["matter"] = []
    console = Console(width=120)
    with console.capture() as captured:
        console.print(status_view(status))
    assert "[red]because[/red]" in captured.get()
    assert "[bold]x" in captured.get()
