"""What follows a run that fails: another attempt, a record of the failure, or the end of the campaign."""

from __future__ import annotations

from collections import Counter, deque

from backanalysis.solver import Outcome

STREAK_FROM_THE_START = 5
STREAK = 10
RECENT, MOST_OF_RECENT = 40, 28
LICENCE_PAUSES_S = (1.0, 2.0, 4.0, 8.0)
RETRIES_AFTER_LOST_WORKER = 3


class Failures:
    """A missing licence or a lost worker says nothing about a trial, so neither uses up its retries."""

    def __init__(self, has_worked: bool) -> None:
        self._has_worked = has_worked
        self._attempts: Counter[tuple[int, str | None]] = Counter()
        self._recent: deque[bool] = deque(maxlen=RECENT)
        self._streak = 0
        self._last: Outcome | None = None
        self._refusals = 0
        self.pause_s = 0.0

    def is_final(self, trial: int, outcome: Outcome, retries: int) -> bool:
        """Take note of an attempt, and say whether it is the trial's last."""
        self.pause_s = 0.0
        if outcome.outcome != "error":
            self._has_worked, self._streak, self._refusals = True, 0, 0
            self._attempts.pop((trial, "licence"), None)
            self._recent.append(False)
            return True
        self._last = outcome
        kind = outcome.reason if outcome.reason in ("licence", "cancelled") else None
        self._attempts[trial, kind] += 1
        count = self._attempts[trial, kind]
        if kind == "licence":
            self._refusals = min(count, self._refusals + 1)
            self.pause_s = LICENCE_PAUSES_S[min(count, len(LICENCE_PAUSES_S)) - 1]
            return False
        if count <= (RETRIES_AFTER_LOST_WORKER if kind else retries):
            return False
        self._streak += 1
        self._recent.append(True)
        return True

    def reason_to_stop(self) -> str | None:
        if self._last is None:
            return None
        if self._refusals > len(LICENCE_PAUSES_S):
            what = "the solver keeps being refused a licence"
        elif self._streak >= (STREAK if self._has_worked else STREAK_FROM_THE_START):
            what = f"{self._streak} runs in a row have failed"
        elif sum(self._recent) >= MOST_OF_RECENT:
            what = f"{sum(self._recent)} of the last {len(self._recent)} runs have failed"
        else:
            return None
        log = "".join(f"\n    {line}" for line in self._last.log.strip().splitlines()[-8:])
        return (
            f"Stopped early: {what}. The last cause ({self._last.reason}): {self._last.message}{log}\n"
            "Mend that, then repeat the command: finished runs are kept, and these are tried again."
        )
