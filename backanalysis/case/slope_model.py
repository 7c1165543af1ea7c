"""A case cut into blocks and meshed: all that a built-in solver sees."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from backanalysis.case.input_warnings import doubtful_units, idle_inputs
from backanalysis.case.joint_water import JointWater
from backanalysis.case.materials import KPA_PER_MPA, Point, rock_of
from backanalysis.errors import InputError
from backanalysis.slope.model import Array, BlockForce, Conditions, JointBehaviour
from backanalysis.slope.orientation import line_direction
from backanalysis.slope.overburden import Domains, Remembered, stress_tensors
from backanalysis.slope.planes import corner_weights, distances_to
from backanalysis.slope.strength import NO_STRENGTH

if TYPE_CHECKING:
    from backanalysis.case.description import Case

# Prisms and bolt collars stand proud of a simplified surface.
MAX_DISTANCE_FROM_ROCK_M = 2.0
_GRAVITY_G = np.array([0.0, 0.0, -1.0])


class SlopeModel:
    """Coordinates are metres from `origin`. `blocks` and `joint_names` follow the mesh's indices."""

    def __init__(self, case: Case, mesh_size_m: float | None = None, coarse: bool = False) -> None:
        if case.geometry is None:
            raise InputError(f"{case.source}: slope: missing; this needs [slope] and [[joints]]")
        self.case = case
        boundaries = [(domain.inward_normal, domain.point) for domain in case.domains.values()]
        cut = case.geometry.cut(mesh_size_m, coarse, boundaries)
        self.mesh_size_m = cut.mesh_size_m
        self.blocks = cut.blocks
        self.origin = np.asarray(cut.origin, float)
        self.observed_blocks: frozenset[int] | None = cut.observed_blocks
        self.warnings, self.notes = list(cut.warnings), cut.notes
        self.failed_volume_m3 = cut.failed_volume_m3
        self.joint_names = tuple(joint.name for joint in case.geometry.joints)
        self.joint_sets = tuple(joint.set for joint in case.geometry.joints)
        self.domains = Domains(
            np.reshape([normal for normal, _ in boundaries], (-1, 3)),
            np.array([normal @ self._local(point) for normal, point in boundaries]),
        )
        self.mesh = replace(cut.mesh, tet_domain=self.domains.at(cut.mesh.points[cut.mesh.tets].mean(1)))
        self.points = {name: self._local(point) for name, point in case.points.items()}
        self.rock_tables = ("rock", *(f"domains.{name}" for name in case.domains))
        self._water = JointWater(self) if case.water else None
        self.forced_blocks = {name: self._forced_block(name) for name in case.forces}
        self._outlines = {name: self._outline(name) for name in case.surcharges}
        self._check_placement()
        self.warnings += [*doubtful_units(case), *idle_inputs(self)]

    def conditions(self, parameters: Mapping[str, float]) -> Conditions:
        """The materials and loads of one trial."""
        rocks = tuple(rock_of(table, parameters) for table in self.rock_tables)
        weights = np.array([rock.unit_weight_kn_m3 for rock in rocks])
        return Conditions(
            rocks=rocks,
            joints=self.joint_behaviours(parameters),
            acceleration_g=_GRAVITY_G + self._shaking(parameters),
            joint_water_kpa=partial(self._water.pressure_kpa, parameters, weights) if self._water else None,
            surcharge_kpa=partial(self._surcharge_kpa, parameters) if self._outlines else None,
            forces=tuple(self._force(name, parameters) for name in self.forced_blocks),
            initial_stress_kpa=(
                partial(self._initial_stress_kpa, parameters, weights) if self.case.initial_stress else None
            ),
        )

    def joint_behaviours(self, parameters: Mapping[str, Any]) -> tuple[JointBehaviour, ...]:
        """Each joint's law. A tension crack has no strength, and closes as stiffly as the first set."""
        of_set = {}
        for name in dict.fromkeys(filter(None, self.joint_sets)):
            normal = parameters.get(f"{name}.normal_stiffness_mpa_m", math.nan) * KPA_PER_MPA
            shear = normal * parameters.get(f"{name}.stiffness_ratio", math.nan)
            of_set[name] = JointBehaviour(normal, shear, self.case.strength(name, parameters))
        first = next(iter(of_set.values()))
        crack = JointBehaviour(first.normal_stiffness_kpa_m, first.shear_stiffness_kpa_m, NO_STRENGTH)
        return tuple(of_set[name] if name else crack for name in self.joint_sets)

    @property
    def failing_blocks(self) -> list[int]:
        """The blocks that the case is about: those it names, or else all that are loose."""
        loose = (number for number, block in enumerate(self.blocks) if not block.supported)
        return sorted(self.observed_blocks or loose)

    def is_under(self, surcharge: str, ground_faces: Array) -> bool:
        """Whether a surcharge rests on any of these faces."""
        import shapely

        triangles = shapely.polygons(self.mesh.points[ground_faces, :2])
        return bool(shapely.intersects(self._polygon(surcharge), triangles).any())

    def _local(self, point: Point) -> Array:
        return np.asarray(point) - self.origin

    def _shaking(self, parameters: Mapping[str, float]) -> Array | float:
        if not self.case.seismic:
            return 0.0
        return parameters["seismic.coefficient_g"] * _direction("seismic", parameters)

    def _force(self, name: str, parameters: Mapping[str, float]) -> BlockForce:
        point = self.case.forces[name].point
        force_kn = parameters[f"forces.{name}.force_kn"] * _direction(f"forces.{name}", parameters)
        return BlockForce(self.forced_blocks[name], force_kn, None if point is None else self._local(point))

    def _surcharge_kpa(self, parameters: Mapping[str, float], points: Array) -> Array:
        pressure = np.zeros(len(points))
        for name, covers in self._outlines.items():
            pressure += parameters[f"surcharges.{name}.pressure_kpa"] * covers(points)
        return pressure

    def _initial_stress_kpa(self, parameters: Mapping[str, float], weights: Array, points: Array) -> Array:
        top = self.mesh.points[:, 2].max()
        if "initial_stress.ground_elevation_m" in parameters:
            top = parameters["initial_stress.ground_elevation_m"] - self.origin[2]
        along = parameters["initial_stress.horizontal_ratio"]
        across = parameters.get("initial_stress.cross_ratio", along)
        vertical = self.domains.thickness_above(points, top) @ weights
        return stress_tensors(vertical, along, across, parameters.get("initial_stress.trend_deg", 0.0))

    def _forced_block(self, name: str) -> int:
        force, field = self.case.forces[name], f"forces.{name}"
        names = [block.name for block in self.blocks]
        if force.block is not None and force.block not in names:
            raise self._fault(f"{field}.block", f"no block has this name; choose from {', '.join(names)}")
        at_point = None if force.point is None else self._block_at(force.point, f"{field}.point")
        if force.block is not None:
            return names.index(force.block)
        if at_point is not None:
            return at_point
        if len(self.failing_blocks) != 1:
            choices = ", ".join(
                f"{names[block]} ({self.blocks[block].volume_m3:,.0f} m3)"
                for block in self.failing_blocks[:8]
            )
            raise self._fault(field, f"give its point or its block, since several could carry it: {choices}")
        return self.failing_blocks[0]

    def _block_at(self, point: Point, field: str) -> int:
        """The block that holds a point, or whose exposed ground lies nearest."""
        local = self._local(point)
        inside = corner_weights(self.mesh.points[self.mesh.tets], local).min(1)
        if inside.max() > -1e-9:
            return int(self.mesh.tet_block[inside.argmax()])
        distances = distances_to(self.mesh.points[self.mesh.ground_faces], local)
        if distances.min() > MAX_DISTANCE_FROM_ROCK_M:
            raise self._fault(field, f"lies {distances.min():.1f} m outside the modelled rock")
        return int(self.mesh.ground_face_block[distances.argmin()])

    def _polygon(self, surcharge: str) -> Any:
        import shapely

        return shapely.Polygon(np.array(self.case.surcharges[surcharge].outline) - self.origin[:2])

    def _outline(self, name: str) -> Remembered:
        outline = self._polygon(name)
        if not outline.is_valid:
            raise self._fault(f"surcharges.{name}.outline", "crosses itself, or encloses no area")
        if not self.is_under(name, self.mesh.ground_faces):
            raise self._fault(f"surcharges.{name}.outline", "lies outside the model")
        return Remembered(partial(_covers, outline))

    def _check_placement(self) -> None:
        for name, point in self.case.points.items():
            self._block_at(point, f"points.{name}")
        for number, name in enumerate(self.case.domains, start=1):
            if number not in self.mesh.tet_domain:
                raise self._fault(f"domains.{name}", "holds none of the modelled rock; check side and point")
        original = self.case.parameters.get("initial_stress.ground_elevation_m")
        top = self.mesh.points[:, 2].max() + self.origin[2]
        if original and original.low < top - 0.01:
            raise self._fault(
                "initial_stress.ground_elevation_m",
                f"the ground before excavation cannot lie below the top of the model, at {top:.2f} m",
            )

    def _fault(self, field: str, cause: str) -> InputError:
        return InputError(f"{self.case.source}: {field}: {cause}")


def _direction(table: str, parameters: Mapping[str, float]) -> Array:
    return line_direction(parameters[f"{table}.trend_deg"], parameters[f"{table}.plunge_deg"])


def _covers(outline: Any, points: Array) -> Array:
    import shapely

    return shapely.contains_xy(outline, points[:, 0], points[:, 1])
