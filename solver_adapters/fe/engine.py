"""One open mesh, which answers trial after trial from a single factorisation."""

from collections.abc import Sequence

import numpy as np

from backanalysis.slope.model import Conditions, Rock
from solver_adapters.fe.joint_space import JointSpace
from solver_adapters.fe.newton import LOCAL_TOLERANCE, Newton
from solver_adapters.fe.subspace import Subspace
from solver_adapters.mesh.loads import Loading
from solver_adapters.mesh.quadratic import QuadraticMesh
from solver_adapters.mesh.reduction import judge
from solver_adapters.mesh.results import Solution


class Engine:
    """`usual` conditions choose the reference stiffness, which affects speed and not answers."""

    def __init__(self, mesh: QuadraticMesh, usual: Conditions, tolerance: float = LOCAL_TOLERANCE) -> None:
        self._tolerance = tolerance
        self.loading = Loading(mesh)
        self._usual_stiffness = self.loading.contact_properties(usual).stiffness
        self._factorise(usual.rocks)

    def solve(self, conditions: Conditions, rigid_factor: float, ssr: bool) -> Solution:
        rock_factor = self._rock_factor(conditions.rocks)
        space, contacts = self._space, self.loading.contact_properties(conditions)
        forwarded, load = space.condense(self.loading.nodal_forces(conditions))
        standing, reduction = judge(Newton(space, self._subspace, contacts, load, rock_factor, self._tolerance), rigid_factor, ssr)

        displacement = mechanism = compression = None
        unknowns = self._subspace.unknowns
        if standing.stands and standing.state:
            displacement = space.displacements(forwarded / rock_factor, standing.state.solution[unknowns])
        failure = reduction if reduction and ssr else standing
        if failure.state and failure.before:
            step = (failure.state.solution - failure.before.solution)[unknowns]
            mechanism = space.displacements(np.zeros_like(forwarded), step)
            compression = np.maximum(-failure.state.gap[:, 0], 0) * contacts.stiffness[:, 0]
        return Solution(standing.stands, reduction[:2] if reduction else None, displacement, mechanism, compression)

    def _factorise(self, rocks: Sequence[Rock]) -> None:
        self._space = JointSpace(self.loading.mesh, rocks, self._usual_stiffness)
        self._subspace = Subspace(self._space)

    def _rock_factor(self, rocks: Sequence[Rock]) -> float:
        """How many times stiffer this rock is than the factorised one, which is replaced if no multiple fits."""
        factor = rocks[0].young_modulus_kpa / self._space.rocks[0].young_modulus_kpa
        if all(
            rock.poisson_ratio == known.poisson_ratio
            and abs(rock.young_modulus_kpa / known.young_modulus_kpa / factor - 1) < 1e-12
            for rock, known in zip(rocks, self._space.rocks, strict=True)
        ):
            return factor
        del self._space, self._subspace
        self._factorise(rocks)
        return 1.0
