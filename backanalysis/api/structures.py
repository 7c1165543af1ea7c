"""Joint sets and kinematics from a mapping sheet."""

from os import PathLike
from pathlib import Path

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.orientations import read_orientations
from backanalysis.files.tables import write_table
from backanalysis.slope.kinematics import LATERAL_LIMIT_DEG
from backanalysis.slope.orientation import parse_orientation
from backanalysis.slope.sets import MAX_SETS, find_sets
from backanalysis.slope.structures import Face, Structures, assess_modes


def structures(
    table: str | PathLike[str],
    convention: str | None = None,
    declination_deg: float | None = None,
    sets: int | None = None,
    face: str | None = None,
    friction_deg: float | None = None,
    lateral_limit_deg: float = LATERAL_LIMIT_DEG,
    out: str | PathLike[str] | None = None,
) -> Structures:
    """Cluster mapped planes into sets and, given a face such as "65/185", test how it can fail."""
    path, wall = Path(table), _face(face, friction_deg, lateral_limit_deg)
    planes = read_orientations(path, convention, declination_deg)
    if sets is not None and not 1 <= sets <= min(MAX_SETS, len(planes.dip) // 2):
        raise InputError(f"sets: must be from 1 to {MAX_SETS}, with two planes or more for each, not {sets}")
    found, membership = find_sets(planes.dip, planes.dip_direction, planes.quantity, sets)
    if sets and len(found) < sets:
        emit(Note(f"only {len(found)} of the {sets} sets stand out from random joints", warning=True))
    result = Structures(
        planes, found, membership + 1, wall, assess_modes(planes, found, wall) if wall else ()
    )
    if out is not None:
        _write(result, path, Path(out))
    return result


def _face(face: str | None, friction_deg: float | None, lateral_limit_deg: float) -> Face | None:
    if face is None and friction_deg is None:
        return None
    if face is None or friction_deg is None:
        raise InputError("the kinematic tests need both a face and a friction angle")
    for name, angle in (("friction", friction_deg), ("lateral limit", lateral_limit_deg)):
        if not 0 <= angle <= 90:
            raise InputError(f"{name}: lies from 0 to 90 degrees, not {angle:g}")
    try:
        return Face(*parse_orientation(face), friction_deg, lateral_limit_deg)
    except ValueError as error:
        raise InputError(f"face: {error}") from None


def _write(result: Structures, source: Path, folder: Path) -> None:
    from backanalysis.report.structures import structures_page

    planes, page = result.planes, structures_page(result, source.name)
    if (listing := folder / "planes_by_set.csv").resolve() == source.resolve():
        raise InputError(f"{source}: would be written over; choose another folder for the results")
    numbers = [number or None for number in result.membership.tolist()]
    measured = (column.round(6).tolist() for column in (planes.dip, planes.dip_direction, planes.quantity))
    rows = zip(planes.lines, *measured, numbers, strict=True)
    write_table(listing, ["line", "dip", "dip_direction", "quantity", "set"], rows)
    page.save_figures(folder)
    emit(Note(f"Wrote {page.write(folder / 'structures.html')}, its figures and {listing.name}"))
