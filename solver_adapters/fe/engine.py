"""One open mesh, which answers trial after trial from a single factorisation."""

from collections.abc import Sequence

import numpy as np

from backanalysis.slope.model import Array, Conditions, Rock
from solver_adapters.fe.balance import Balance
from solver_adapters.fe.joint_space import JointSpace
from solver_adapters.fe.linear_step import LinearStep
from solver_adapters.fe.memory import Shortcuts, SpanCache
from solver_adapters.fe.newton import Factorised, Newton
from solver_adapters.fe.reference import Reference
from solver_adapters.fe.search import Search
from solver_adapters.fe.size import DENSE_AT_MOST, DENSE_AT_ONCE, JOINT_UNKNOWNS_PER_PRODUCT
from solver_adapters.mesh.loads import Loading
from solver_adapters.mesh.quadratic import QuadraticMesh
from solver_adapters.mesh.reduction import judge
from solver_adapters.mesh.results import Solution

# On every block, the sum of all residual force components over the sum of the forces that it bears.
TOLERANCE = 1e-3


class Engine:
    """The `usual` conditions choose the reference stiffness. Earlier trials lend first guesses only."""

    def __init__(
        self,
        mesh: QuadraticMesh,
        usual: Conditions,
        tolerance: float = TOLERANCE,
        dense_at_once: int = DENSE_AT_ONCE,
    ) -> None:
        self._loading, self._space = Loading(mesh), JointSpace(mesh, dense_at_once)
        self._tolerance = tolerance
        self._springs = self._loading.contact_properties(usual).stiffness * mesh.contacts.areas[:, None]
        self._factorise(usual.rocks)

    def solve(
        self, conditions: Conditions, rigid_factor: float, ssr: bool, exact_field: bool = False
    ) -> Solution:
        """Unless `exact_field`, displacements may be put together from earlier ones, within the tolerance."""
        rock_factor = self._make_ready(conditions.rocks)
        contacts = self._loading.contact_properties(conditions)
        forces = self._loading.nodal_forces(conditions).ravel()
        loaded = self._field_under(forces, 1e-12 * np.abs(forces).max()) / rock_factor
        at_joints = loaded[self._space.joints]
        newton = Newton(self._model, contacts, at_joints, rock_factor)
        search = Search(newton, self._shortcuts, rigid_factor, contacts.stiffness)
        standing, reduction = judge(search, rigid_factor, ssr, search.standing_at)

        reference, tolerance = self._model.reference, 0.0 if exact_field else self._tolerance
        displacement = mechanism = compression = None
        if standing.stands and standing.state:
            motion = standing.state.solution
            allowed = tolerance * np.abs(motion[reference.unknowns]).max()
            beyond = motion - reference.motion(at_joints, 0 * at_joints)
            displacement = self._at_nodes(loaded + self._field_of(beyond, allowed))
        failure = reduction if reduction and ssr else standing
        if failure.state and failure.before:
            motion = failure.state.solution - failure.before.solution
            allowed = tolerance * np.abs(motion[reference.unknowns]).max()
            mechanism = self._at_nodes(self._field_of(motion, allowed))
            compression = np.maximum(-failure.state.gap[:, 0], 0) * contacts.stiffness[:, 0]
        bounds = reduction[:2] if reduction else None
        return Solution(standing.stands, bounds, displacement, mechanism, compression)

    def _make_ready(self, rocks: Sequence[Rock]) -> float:
        """Factorise again if need be; gives how many times stiffer this rock is than the factorised one."""
        factor = rocks[0].young_modulus_kpa / self._rocks[0].young_modulus_kpa
        fits = all(
            rock.poisson_ratio == known.poisson_ratio
            and abs(rock.young_modulus_kpa / known.young_modulus_kpa / factor - 1) < 1e-12
            for rock, known in zip(rocks, self._rocks, strict=True)
        )
        paid_for = min(DENSE_AT_MOST, JOINT_UNKNOWNS_PER_PRODUCT * self._model.reference.products)
        if fits and (self._space.is_dense or len(self._space.joints) > paid_for):
            return factor
        del self._model, self._field_under, self._field_of
        if fits:
            self._space = JointSpace(self._space.mesh, DENSE_AT_MOST)
        self._factorise(rocks)
        return 1.0

    def _factorise(self, rocks: Sequence[Rock]) -> None:
        space = self._space
        self._rocks = rocks
        reference = Reference(
            space, rocks, self._springs, np.float32 if self._tolerance > 1e-5 else np.float64
        )
        self._field_under = SpanCache(reference.field_under, slice(None))
        self._field_of = SpanCache(reference.field_of, reference.unknowns)
        size_m = space.mesh.size_m
        softest = min(rock.young_modulus_kpa for rock in rocks) / size_m
        self._model = Factorised(
            reference, Balance(space), LinearStep(reference), softest, size_m, self._tolerance
        )
        self._shortcuts = Shortcuts()

    def _at_nodes(self, unknowns: Array) -> Array:
        return (self._space.to_nodes @ unknowns).reshape(-1, 3)
