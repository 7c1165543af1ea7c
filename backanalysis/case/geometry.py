"""A case's geometry: its tables checked against each other, and the way from them to a mesh."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from backanalysis.case.geometry_layouts import lay_out
from backanalysis.case.geometry_tables import (
    FailureTable,
    JointTable,
    PlainSlope,
    Slope,
    Structures,
    SurveyedSlope,
    slope_form,
)
from backanalysis.errors import InputError
from backanalysis.files.settings import validate
from backanalysis.slope.blocks import Locked
from backanalysis.slope.observed import Observed
from backanalysis.slope.planes import GeometryError
from backanalysis.slope.rock_mass import Layout, RockMass, cut_rock


@dataclass(frozen=True, eq=False)
class Geometry:
    source: str
    folder: Path
    slope: Slope
    joints: tuple[JointTable, ...]
    failure: FailureTable

    @property
    def files(self) -> tuple[Path, ...]:
        """The surveys and wireframes that it reads."""
        surveys = (self.slope.surface, self.slope.after) if isinstance(self.slope, SurveyedSlope) else ()
        names = (*surveys, *(joint.surface for joint in self.joints))
        return tuple(self.folder / name for name in names if name is not None)

    def cut(
        self,
        mesh_size_m: float | None = None,
        coarse: bool = False,
        interfaces: Sequence[tuple[ArrayLike, ArrayLike]] = (),
    ) -> RockMass:
        """Cut and mesh the rock. The mesh also follows `interfaces`, planes given by a normal and a point."""
        failure, names = self.failure, [joint.name for joint in self.joints]
        bounding = frozenset(map(names.index, failure.joints)) if failure.joints else None
        observed = Observed(failure.block, bounding, failure.point, failure.min_volume_m3)
        with self._naming_the_file():
            planes = [self._layout.frame.plane(normal, point) for normal, point in interfaces]
            return cut_rock(self._layout, observed, planes, mesh_size_m, coarse)

    @cached_property
    def _layout(self) -> Layout:
        """Kept, since a survey is slow to read and one command may cut the slope several times."""
        return lay_out(self.slope, self.joints, self.folder)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except GeometryError as error:
            in_feet = getattr(self.slope, "units", None) in ("ft", "us-ft")
            reminder = ". Only the files are in feet: coordinates in the case are in metres" * in_feet
            raise InputError(f"{self.source}: {error}{reminder}") from None
        except Locked as error:
            raise Locked(f"{self.source}: {error}") from None


def parse_geometry(data: Mapping[str, Any], source: str, folder: Path) -> Geometry:
    """Check the geometry's tables in a whole case file. Surveys are read only when the rock is cut."""
    if "slope" not in data:
        raise InputError(f"{source}: slope: missing")
    slope: Slope = validate(slope_form(data["slope"]), data["slope"], source, "slope")  # type: ignore[assignment]
    tables = validate(Structures, {key: data[key] for key in Structures.model_fields if key in data}, source)
    geometry = Geometry(source, folder, slope, tuple(tables.joints), tables.failure)
    if faults := list(_faults(geometry)):
        raise InputError("\n".join(f"{source}: {fault}" for fault in faults))
    return geometry


def _faults(geometry: Geometry) -> Iterator[str]:
    names = [joint.name for joint in geometry.joints]
    for index, name in enumerate(names):
        if name in names[:index]:
            yield f"joints[{index + 1}].name: another joint is called {name}"
    for name in geometry.failure.joints or ():
        if name not in names:
            yield f"failure.joints: no joint is called {name}; choose from {', '.join(names)}"
    if isinstance(geometry.slope, PlainSlope):
        yield from _single_block_faults(geometry.slope, geometry.joints)
        return
    for number, joint in enumerate(geometry.joints, start=1):
        if joint.distance_m is not None:
            yield f"joints[{number}].distance_m: only places the crack of a wedge or section; give point"
        elif joint.orientation is not None and joint.point is None:
            yield f"joints[{number}].point: missing; give any point on {joint.name}"


def _single_block_faults(slope: PlainSlope, joints: Sequence[JointTable]) -> Iterator[str]:
    shape, needed = ("wedge", 2) if slope.thickness_m is None else ("section", 1)
    other_form = "for joints placed freely, describe the slope by benches and bench_height_m"
    cracks = sum(joint.tension_crack for joint in joints)
    if len(joints) - cracks != needed or cracks > 1:
        yield f"joints: a {shape} has exactly {needed}, and at most one tension crack; {other_form}"
    for number, joint in enumerate(joints, start=1):
        allowed = {"name", "set", "tension_crack", "orientation"}
        if joint.tension_crack:
            allowed |= {"point", "distance_m"}
            if (joint.point is None) == (joint.distance_m is None):
                yield f"joints[{number}]: place the tension crack by either distance_m or point"
        for key in sorted(joint.model_fields_set - allowed):
            yield f"joints[{number}].{key}: a {shape}'s joints pass through its toe; {other_form}"
    if slope.thickness_m is not None:
        planes = {f"joints[{n}].orientation": joint.orientation for n, joint in enumerate(joints, start=1)}
        for key, plane in {"slope.upper_face": slope.upper_face, **planes}.items():
            if plane and plane[0] and (plane[1] - slope.face[1]) % 180:
                yield f"{key}: in a section, every plane strikes along the face"
