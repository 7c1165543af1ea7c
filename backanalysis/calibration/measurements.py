"""Laboratory tests and survey readings, from the case file or the files that it names."""

import numpy as np
from scipy.special import ndtri, stdtrit

from backanalysis.calibration.first_guess import RIGID
from backanalysis.calibration.observations import Movement, ShearEnvelope, component
from backanalysis.calibration.problem import MAIN, Problem
from backanalysis.case.evidence import Displacement, ShearTests
from backanalysis.errors import InputError
from backanalysis.files.prisms import read_prism
from backanalysis.files.tables import read_table
from backanalysis.slope.model import Array

_NORMAL = ("normal_kpa", "normal stress kpa")
_SHEAR = ("shear_kpa", "shear stress kpa", "shear strength kpa")
# A few specimens can fall on one line by chance; no shear box repeats better than this.
_LEAST_SCATTER = 0.02


def movements(problem: Problem) -> list[Movement]:
    found = []
    for number, measured in enumerate(problem.case.evidence.displacements, start=1):
        where = f"{problem.case.source}: evidence.displacements[{number}]"
        wall = problem.walls[measured.wall or MAIN]
        if wall.case.solver.name == RIGID:
            raise InputError(
                f"{where}: limit equilibrium gives no displacement; solve {wall.case.source} with fe"
            )
        if not wall.case.is_outside and measured.point not in wall.case.points:
            raise InputError(f"{where}.point: {wall.case.source} has no {measured.point!r} under [points]")
        if not wall.case.is_outside and wall.case.initial_stress is None:
            raise InputError(
                f"{where}: {wall.case.source} needs [initial_stress]; without it the displacements are "
                "those of switching on gravity, which no survey measures"
            )
        distance = measured.displacement_m
        if distance is None:
            distance = _from_prism(problem, measured, where)
        way = "" if measured.component == "total" else f" {measured.component}"
        name = f"{measured.point} moved {round(distance * 1000, 1):g} mm{way}"
        found.append(Movement(name + (f" on {wall.name}" if wall.name else ""), wall, measured, distance))
    return found


def _from_prism(problem: Problem, measured: Displacement, where: str) -> float:
    prism = read_prism(problem.case.folder / str(measured.prisms), name=measured.point)
    moved = prism.displacement(measured.start, measured.end)
    if measured.component == "total":
        return abs(moved.distance_m)
    if moved.vector_m is None:
        raise InputError(f'{where}.component: {measured.prisms} holds no coordinates; use "total"')
    return component(moved.vector_m, measured.component)


def shear_envelopes(problem: Problem) -> list[ShearEnvelope]:
    case, found = problem.case, []
    for number, tests in enumerate(case.evidence.shear_tests, start=1):
        where = f"{case.source}: evidence.shear_tests[{number}]"
        if not {f"{tests.set}.friction_deg", f"{tests.set}.cohesion_kpa"} <= set(case.parameters):
            raise InputError(
                f"{where}.set: there is no [sets.{tests.set}] with friction_deg and cohesion_kpa"
            )
        normal, shear = _stresses(problem, tests)
        if len(normal) < 3 or np.ptp(normal) <= 0.01 * normal.max():
            raise InputError(f"{where}: an envelope needs three tests or more, at different normal stresses")
        name = f"{len(normal)} shear tests on {tests.set}"
        estimate, covariance = fit_envelope(normal, shear, tests.scale_error)
        found.append(ShearEnvelope(name, problem.walls[MAIN], tests.set, estimate, covariance))
    return found


def _stresses(problem: Problem, tests: ShearTests) -> tuple[Array, Array]:
    if tests.file is None:
        return np.array(tests.normal_kpa), np.array(tests.shear_kpa)
    table = read_table(problem.case.folder / tests.file, expect=_NORMAL + _SHEAR)
    columns = table.require(*_NORMAL), table.require(*_SHEAR)
    normal, shear = (table.numbers(column) for column in columns)
    for column, wrong, cause in zip(
        columns, (normal < 0, shear <= 0), ("zero or more", "positive"), strict=True
    ):
        if wrong.any():
            raise table.error(int(wrong.argmax()), column, f"must be {cause}")
    return normal, shear


def fit_envelope(normal_kpa: Array, shear_kpa: Array, scale_error: float) -> tuple[Array, Array]:
    """Cohesion and tan(friction) by least squares. More tests never shrink the scale error."""
    design = np.column_stack([np.ones(len(normal_kpa)), normal_kpa])
    estimate = np.linalg.lstsq(design, shear_kpa)[0]
    spare = len(normal_kpa) - 2
    scatter = np.linalg.norm(shear_kpa - design @ estimate) / np.sqrt(spare)
    # Widened so that its 90% interval is Student's, since the scatter is itself an estimate.
    scatter = max(scatter * stdtrit(spare, 0.95) / ndtri(0.95), _LEAST_SCATTER * shear_kpa.mean())
    return estimate, scatter**2 * np.linalg.inv(design.T @ design) + np.diag((scale_error * estimate) ** 2)
