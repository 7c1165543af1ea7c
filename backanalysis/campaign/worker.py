"""What runs where the solver runs: in this process, in a worker, or on a cluster."""

from __future__ import annotations

import math
import os
import pickle
import signal
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, get_args

import psutil
from threadpoolctl import threadpool_limits

from backanalysis.errors import BackanalysisError
from backanalysis.solver import Adapter, Outcome, Session, Trial, Verdict

SECONDS_BETWEEN_LOOKS_AT_PARENT = 0.2

# By campaign and wall. A factorisation cannot travel, so it stays here between runs.
_open: dict[tuple[str, str], tuple[Session, ExitStack]] = {}


def open_model(campaign: str, wall: str, adapter: Adapter, prepared: Any) -> None:
    if (campaign, wall) in _open:
        _close(campaign, wall)
    with ExitStack() as stack:
        session = stack.enter_context(adapter.open(prepared))
        # A lone worker factorises on every core, but threads only slow the small products of a run.
        stack.enter_context(threadpool_limits(1))
        _open[campaign, wall] = session, stack.pop_all()


def open_packed_model(campaign: str, wall: str, packed: bytes) -> None:
    open_model(campaign, wall, *pickle.loads(packed))


def close_models(campaign: str) -> None:
    for key in reversed([key for key in _open if key[0] == campaign]):
        _close(*key)


def _close(campaign: str, wall: str) -> None:
    # A solver that has crashed often cannot close either, and nothing depends on that.
    with suppress(Exception):
        _open.pop((campaign, wall))[1].close()


def solve(campaign: str, wall: str, trial: Trial) -> Outcome:
    if (campaign, wall) not in _open:
        return Outcome("error", reason="cancelled", message="the worker was restarted")
    began = time.perf_counter()
    try:
        outcome = _checked(_open[campaign, wall][0].solve(trial))
    except BackanalysisError:
        raise
    except Exception as error:
        outcome = crashed(error)
    return outcome if outcome.seconds else replace(outcome, seconds=time.perf_counter() - began)


def crashed(error: BaseException) -> Outcome:
    message = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    return Outcome("error", reason="crash", message=message, log="".join(traceback.format_exception(error)))


def _checked(outcome: Outcome) -> Outcome:
    """Hold any adapter to the contract, so that no nonsense reaches a surrogate."""
    if not isinstance(outcome, Outcome) or outcome.outcome not in get_args(Verdict):
        return Outcome("error", reason="bad_output", message=f"the adapter returned {outcome!r:.200}")
    if outcome.outcome == "error":
        return Outcome(
            "error", **{name: getattr(outcome, name) for name in ("reason", "message", "log", "seconds")}
        )
    if outcome.outcome != "stable":
        outcome = replace(outcome, max_displacement_m=None, point_displacements_m={})
    numbers = (outcome.max_displacement_m, outcome.srf, *(outcome.srf_bracket or ()))
    if any(number is not None and not 0 <= number < math.inf for number in numbers):
        message = f"a displacement or SRF is negative or not finite: {numbers}"
        return Outcome("error", reason="bad_output", message=message, log=outcome.log)
    return outcome


def begin(parent_id: int, parent_born: float) -> None:
    """Start a local worker. Ctrl-C is for the parent to handle, and its death ends the worker."""
    from joblib.externals.loky import process_executor

    # loky replaces a worker that has grown by 300 MB, which a factorisation does on purpose.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(parent_id, parent_born), daemon=True).start()


def _end_with_parent(parent_id: int, parent_born: float) -> None:
    with suppress(psutil.Error):
        parent = psutil.Process(parent_id)
        if abs(parent.create_time() - parent_born) < 2:
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(SECONDS_BETWEEN_LOOKS_AT_PARENT)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)
