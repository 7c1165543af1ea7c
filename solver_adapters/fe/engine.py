"""One open mesh, which answers trial after trial from a single factorisation."""

from collections.abc import Sequence

import numpy as np

from backanalysis.slope.model import Array, Conditions, Rock
from solver_adapters.fe.balance import Balance
from solver_adapters.fe.joint_space import JointSpace
from solver_adapters.fe.newton import Factorised, Newton
from solver_adapters.fe.reference import Reference
from solver_adapters.mesh.loads import Loading
from solver_adapters.mesh.quadratic import QuadraticMesh
from solver_adapters.mesh.reduction import judge
from solver_adapters.mesh.results import Solution

# On every block, the sum of all residual force components over the sum of the forces that it bears.
TOLERANCE = 1e-3


class Engine:
    """The `usual` conditions choose the reference stiffness. Nothing else is carried from trial to trial."""

    def __init__(self, mesh: QuadraticMesh, usual: Conditions, tolerance: float = TOLERANCE) -> None:
        self._loading, self._space, self._tolerance = Loading(mesh), JointSpace(mesh), tolerance
        self._springs = self._loading.contact_properties(usual).stiffness * mesh.contacts.areas[:, None]
        self._factorise(usual.rocks)

    def solve(self, conditions: Conditions, rigid_factor: float, ssr: bool) -> Solution:
        rock_factor = self._rock_factor(conditions.rocks)
        contacts = self._loading.contact_properties(conditions)
        forwarded, load = self._condensed(self._loading.nodal_forces(conditions))
        standing, reduction = judge(Newton(self._model, contacts, load, rock_factor), rigid_factor, ssr)

        displacement = mechanism = compression = None
        if standing.stands and standing.state:
            displacement = self._displacements(forwarded / rock_factor, standing.state.solution)
        failure = reduction if reduction and ssr else standing
        if failure.state and failure.before:
            mechanism = self._displacements(0 * forwarded, failure.state.solution - failure.before.solution)
            compression = np.maximum(-failure.state.gap[:, 0], 0) * contacts.stiffness[:, 0]
        bounds = reduction[:2] if reduction else None
        return Solution(standing.stands, bounds, displacement, mechanism, compression)

    def _factorise(self, rocks: Sequence[Rock]) -> None:
        space = self._space
        self._rocks, self._last_forces = rocks, np.empty(0)
        self._condensation, rock = space.condense(rocks)
        reference = Reference(space, rock, self._springs, np.float32 if self._tolerance > 1e-5 else np.float64)
        softest = min(rock.young_modulus_kpa for rock in rocks) / np.ptp(space.mesh.nodes, axis=0).max()
        self._model = Factorised(space, reference, Balance(space), softest, self._tolerance)

    def _rock_factor(self, rocks: Sequence[Rock]) -> float:
        """How many times stiffer this rock is than the factorised one, which is replaced if no multiple fits."""
        factor = rocks[0].young_modulus_kpa / self._rocks[0].young_modulus_kpa
        if all(
            rock.poisson_ratio == known.poisson_ratio
            and abs(rock.young_modulus_kpa / known.young_modulus_kpa / factor - 1) < 1e-12
            for rock, known in zip(rocks, self._rocks, strict=True)
        ):
            return factor
        del self._condensation, self._model
        self._factorise(rocks)
        return 1.0

    def _condensed(self, nodal_forces: Array) -> tuple[Array, Array]:
        if not np.array_equal(nodal_forces, self._last_forces):
            self._last_forces = nodal_forces
            self._last_condensed = self._condensation.forward(nodal_forces.ravel() @ self._space.to_nodes)
        return self._last_condensed

    def _displacements(self, forwarded: Array, motion: Array) -> Array:
        unknowns = self._condensation.backward(forwarded, motion[self._model.reference.unknowns])
        return (self._space.to_nodes @ unknowns).reshape(-1, 3)
