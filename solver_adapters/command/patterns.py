"""A verdict and its numbers, picked out of a program's log."""

import re
from collections import deque

from solver_adapters.command.options import OutputPatterns
from solver_adapters.outside.attempt import RunFailed

_NEGATION = re.compile(r"(?i)(\b(no|not|never)[ \t]+|n't[ \t]+|\b(not|non|un)[_-]?)\Z")
_REST_OF_A_NUMBER = re.compile(r"[.,]?\d|[eEdD][+-]?\d")
_START_OF_A_NUMBER = re.compile(r"(\d\.?|\d[eEdD][+-]?|[\s=:]\.)\Z")
_MINUS = re.compile(r"(?<![\w-])-\Z")
_CONTEXT = 10


class Log:
    def __init__(self, text: str, patterns: OutputPatterns) -> None:
        # Fortran pads its lines, and a progress counter ends them with a bare carriage return.
        self._text = "\n".join(line.rstrip() for line in text.splitlines())
        self._patterns = patterns

    def verdicts(self) -> tuple[bool, bool]:
        """Whether it says that the model converged, and whether it says that it did not."""
        # "Not converged" holds the word "converged", so it is taken out first.
        rest, failures = re.subn(self._patterns.not_converged, "\n", self._text, flags=re.MULTILINE)
        successes = re.finditer(self._patterns.converged, rest, re.MULTILINE)
        # A wording that not_converged misses, such as "NOT converged", is still no success.
        return any(not _NEGATION.search(_before(rest, found.start())) for found in successes), failures > 0

    def max_displacement_m(self) -> float | None:
        moved = self._last_number(self._patterns.max_displacement, "max_displacement")
        return None if moved is None else abs(moved) * (self._patterns.metres_per_unit or 1)

    def srf(self) -> float | None:
        return self._last_number(self._patterns.srf, "srf")

    def _last_number(self, pattern: str | None, key: str) -> float | None:
        matches = deque(re.finditer(pattern, self._text, re.MULTILINE), maxlen=1) if pattern else None
        if not matches:
            return None
        (found,) = matches
        written, (start, end) = found[1] or "", found.span(1)
        taken, lead = f"solver.output.{key} found {written!r:.60}", _before(self._text, start)
        try:
            number = float(written.lower().replace("d", "e"))  # Fortran writes 1.5D-03.
        except ValueError:
            raise RunFailed("bad_output", f"{taken}, not a number") from None
        if _is_part_of_a_number(found, lead):
            around = lead + self._text[start : end + _CONTEXT]
            raise RunFailed("bad_output", f"{taken}, only part of the number in {around!r:.80}")
        # Programs write an SRF of -1 for "not found", which '([0-9.]+)' would make a perfect fit.
        return -number if _MINUS.search(lead) and not written[0].isspace() else number


def _is_part_of_a_number(found: re.Match[str], lead: str) -> bool:
    """'([0-9.]+)' would take 1.5 from 1.5E-03, and 1 or 5 from 1,5. In 1.5,2 a comma separates."""
    written, end = found[1], found.end(1)
    rest = _REST_OF_A_NUMBER.match(found.string, end) if end == found.end() else None
    if rest and not ("." in written and rest[0].startswith(",")):
        return True
    if written[0].isspace():
        return False
    follows_decimal_comma = written.isdigit() and re.search(r"\d,\Z", lead) and "," not in found.re.pattern
    return bool(_START_OF_A_NUMBER.search(lead) or follows_decimal_comma)


def _before(text: str, position: int) -> str:
    return text[max(0, position - _CONTEXT) : position]
