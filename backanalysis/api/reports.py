"""Watching a campaign, and writing up what it found. None of this disturbs one that is running."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import Any

from backanalysis.campaign.database import REPORT_FILE
from backanalysis.errors import InputError

FORMATS = ("csv", "xlsx", "png", "svg", "vtu")

Folder = str | PathLike[str]


def write_report(folder: Folder) -> Path:
    """Write report.html in the folder of a campaign or sweep, finished or not."""
    from backanalysis.campaign.view import open_campaign
    from backanalysis.report.campaign.document import campaign_report

    return campaign_report(open_campaign(Path(folder))).write(Path(folder) / REPORT_FILE)


def export(folder: Folder, out: Folder | None = None, formats: Iterable[str] = FORMATS) -> list[Path]:
    """Write tables, the report's figures and meshes for ParaView, by default in the folder's export/."""
    from backanalysis.campaign.view import open_campaign
    from backanalysis.report.campaign.exports import export_campaign

    wanted = {each.lower() for each in formats}
    if unknown := wanted.difference(FORMATS):
        raise InputError(
            f"format: cannot export {', '.join(sorted(unknown))}; choose from {', '.join(FORMATS)}"
        )
    target = Path(folder, "export") if out is None else Path(out)
    return export_campaign(open_campaign(Path(folder)), target, wanted)


def watch(folder: Folder, interval_s: float = 1.0) -> Iterator[dict[str, Any]]:
    """The status now and each time that it changes, until the campaign is no longer running."""
    from backanalysis.campaign.status import read_status

    previous = None
    while True:
        if (status := read_status(Path(folder))) != previous:
            yield status
        if status["state"] != "running":
            return
        previous = status
        time.sleep(interval_s)


@contextmanager
def serve(folder: Folder, port: int = 0) -> Iterator[str]:
    """Serve the live page on loopback while the block lasts, and give its address. Port 0 is any free one."""
    from backanalysis.report.campaign.server import LiveServer

    try:
        server = LiveServer(Path(folder), port)
    except (OSError, OverflowError) as error:
        raise InputError(f"port: cannot listen on {port} ({error}); choose another") from None
    with server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()
