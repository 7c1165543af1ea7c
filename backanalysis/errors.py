"""Errors meant for the user, and the exit code that each stands for."""

from enum import IntEnum


class ExitCode(IntEnum):
    DONE = 0
    VERIFICATION_FAILED = 1
    BAD_INPUT = 2
    NOT_ESTABLISHED = 3
    SOLVER_CANNOT_RUN = 4
    WAITING_FOR_USER = 5
    INTERRUPTED = 130


class BackanalysisError(Exception):
    """An error whose message says all that the user needs; the CLI shows no traceback for it."""

    exit_code = ExitCode.BAD_INPUT


class InputError(BackanalysisError):
    """Bad input. The message names the file, the field and the cause."""


class SolverError(BackanalysisError):
    """The solver cannot run here, or keeps failing."""

    exit_code = ExitCode.SOLVER_CANNOT_RUN


class WaitingForUser(BackanalysisError):
    """The work is saved, and goes on once the user has done what the message says."""

    exit_code = ExitCode.WAITING_FOR_USER
