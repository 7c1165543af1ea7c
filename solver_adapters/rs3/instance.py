"""One RS3 computes one model at a time, and may go on computing after we have stopped waiting."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock

from solver_adapters.outside.attempt import RunFailed


@contextmanager
def reserved(port: int) -> Iterator[dict[str, str]]:
    """Wait for our turn at `port`. The worker keeps `instance` in `busy_file` while RS3 computes."""
    busy = Path(tempfile.gettempdir()) / f"backanalysis-rs3-{port}.busy"
    with FileLock(busy.with_suffix(".lock")):
        instance = _listener(port)
        if busy.exists() and busy.read_text(encoding="utf-8") == instance:
            raise RunFailed(
                "crash",
                f"the RS3 on port {port} may still be computing a run that was abandoned; "
                f"restart RS3, or delete {busy} once it is idle",
            )
        yield {"busy_file": str(busy), "instance": instance}


def _listener(port: int) -> str:
    """Names the process on `port` in a way that changes when RS3 is restarted."""
    with suppress(psutil.Error):
        for link in psutil.net_connections("tcp"):
            if link.status == psutil.CONN_LISTEN and link.laddr and link.laddr.port == port and link.pid:
                return f"process {link.pid}"
    return "unknown process"
