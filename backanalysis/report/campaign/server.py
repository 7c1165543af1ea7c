"""The live page, served to this computer alone."""

import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from backanalysis.campaign.status import read_status
from backanalysis.campaign.view import open_campaign
from backanalysis.errors import BackanalysisError
from backanalysis.report.campaign.progress import live_page
from backanalysis.report.page import Page

LOOPBACK = "127.0.0.1"


class LiveServer(ThreadingHTTPServer):
    # On Windows this would share a port that is in use, and show another campaign's page.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, folder: Path, port: int) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._campaign = open_campaign(folder)
        super().__init__((LOOPBACK, port), _Handler)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/"

    def page(self) -> Page:
        with self._lock:
            if read_status(self._folder) != self._campaign.status:  # Far cheaper than reading every run.
                self._campaign = open_campaign(self._folder)
            return live_page(self._campaign)


class _Handler(BaseHTTPRequestHandler):
    server: LiveServer
    timeout = 30

    def do_GET(self) -> None:
        # Another site could point its own name at this address, and so read the page.
        if self.headers.get("Host", "").partition(":")[0] not in (LOOPBACK, "localhost"):
            self._send(HTTPStatus.FORBIDDEN, f"Open {self.server.url}")
        elif self.path not in ("/", "/body"):
            self._send(HTTPStatus.NOT_FOUND, "No such page")
        else:
            try:
                page = self.server.page()
            except BackanalysisError as error:
                self._send(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
            else:
                self._send(HTTPStatus.OK, page.html(live=True) if self.path == "/" else page.body())

    def _send(self, status: HTTPStatus, text: str) -> None:
        content = text.encode(errors="replace")
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header(
                "Content-Type", f"text/{'html' if status == HTTPStatus.OK else 'plain'}; charset=utf-8"
            )
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Cache-Control", "no-store")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """The page asks every two seconds, which would bury all other output."""
