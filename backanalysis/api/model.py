"""The commands that work on one model: `init`, `check`, `solve` and `verify`."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from backanalysis.api.examples import Example, copy_example, list_examples
from backanalysis.events import Note, emit

if TYPE_CHECKING:
    from backanalysis.api.checking import Checked
    from backanalysis.api.verification import Verification
    from backanalysis.case import Case
    from backanalysis.solver import Outcome

PathArgument = str | PathLike[str]


def init(example: str | None = None, folder: PathArgument | None = None) -> list[Example]:
    """List the examples, or copy one into `folder` and return it alone. No file is ever overwritten."""
    if example is None:
        return list_examples()
    return [copy_example(example, None if folder is None else Path(folder))]


def check(
    case: Case | PathArgument,
    solver: str | None = None,
    converge: bool = False,
    drawing: PathArgument | None = None,
) -> Checked:
    """Validate a case, describe its blocks and time one trial, all at the middle of its ranges.

    `converge` also finds the SRF on three meshes. `drawing` is an .html, .png or .svg file to write.
    """
    from backanalysis.api.checking import check_case

    return check_case(on_solver(case, solver), converge, None if drawing is None else Path(drawing))


def solve(
    case: Case | PathArgument,
    ssr: bool = False,
    solver: str | None = None,
    parameters: Mapping[str, float] | None = None,
) -> Outcome:
    """One run. A range that `parameters` does not set takes its midpoint; `ssr` also finds the SRF."""
    from backanalysis.api.single_run import solve_once

    loaded = on_solver(case, solver)
    values = loaded.values(parameters)
    if unset := [key for key in loaded.ranged if key not in (parameters or {})]:
        emit(Note(f"Ranges not set, and so at their midpoints: {len(unset)} of {len(loaded.ranged)}."))
    return solve_once(loaded, values, ssr)


def verify(file: PathArgument | None = None, solver: str = "limit-equilibrium") -> list[Verification]:
    """Compare a solver with the published answers in `file`, or with the bundled closed forms."""
    from backanalysis.api.verification import verify_all

    return verify_all(None if file is None else Path(file), solver)


def on_solver(case: Case | PathArgument, solver: str | None) -> Case:
    """The case, read if need be, with `solver` in place of its own."""
    from backanalysis.case import Case, load_case, parse_case

    if not isinstance(case, Case):
        return load_case(case, solver)
    return case if solver is None else parse_case(case.text, case.source, case.folder, solver)
