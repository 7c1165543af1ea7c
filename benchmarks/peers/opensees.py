"""OpenSeesPy at the fastest setting found for this job. Its contact element has no cohesion."""

import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openseespy.opensees as ops

from solver_adapters.mesh.loads import Loading
from solver_adapters.mesh.quadratic import quadratic_mesh

# OpenSees numbers the last two mid-side nodes the other way round from VTK.
NODE_ORDER = [0, 1, 2, 3, 4, 5, 6, 7, 9, 8]
# TenNodeTetrahedron in 3.7.1 is six times too soft; the benchmark checks displacements against ours.
STIFFENING = 6
MOST_ITERATIONS = 100


@contextmanager
def silenced():
    """The tetrahedron prints its shape functions, and a terminal or a pipe would slow the peer down."""
    kept = os.dup(1)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


class OpenSees:
    def __init__(self, model):
        self.model = model
        self.mesh = quadratic_mesh(model.mesh)
        self.loading = Loading(self.mesh)

    @silenced()
    def max_displacement(self, parameters, srf=1.0):
        """One plain run with friction divided by `srf`; None if it does not converge."""
        mesh, conditions = self.mesh, self.model.conditions(parameters)
        forces = self.loading.nodal_forces(conditions)
        self._build(conditions, forces, srf)
        loose = np.isin(mesh.node_block, self.model.failing_blocks)
        ops.constraints("Plain")
        ops.numberer("Plain")
        ops.system("Mumps")
        # Looser than our own tolerance, which is on the sum of the residuals and not on their root square.
        ops.test("NormUnbalance", 1e-3 * abs(forces[loose, 2].sum()), MOST_ITERATIONS)
        ops.algorithm("KrylovNewton", "-iterate", "initial", "-increment", "initial", "-maxDim", 20)
        ops.integrator("LoadControl", 1.0)
        ops.analysis("Static")
        if ops.analyze(1):
            return None
        return float(np.linalg.norm([ops.nodeDisp(n + 1) for n in range(len(mesh.nodes))], axis=1).max())

    def srf(self, parameters, low=0.5, high=1.78):
        """Bisection to 0.01, which takes seven runs from this bracket."""
        while high - low > 0.0101:
            middle = (low + high) / 2
            if self.max_displacement(parameters, middle) is None:
                high = middle
            else:
                low = middle
        return (low + high) / 2

    def _build(self, conditions, forces, srf):
        mesh, rock = self.mesh, conditions.rocks[0]
        ops.wipe()
        ops.model("basic", "-ndm", 3, "-ndf", 3)
        ops.timeSeries("Linear", 1)
        ops.pattern("Plain", 1, 1)
        rows = zip(mesh.nodes.tolist(), mesh.held.astype(int).tolist(), forces.tolist(), strict=True)
        for tag, (point, held, force) in enumerate(rows, start=1):
            ops.node(tag, *point)
            ops.load(tag, *force)
            if any(held):
                ops.fix(tag, *held)
        ops.nDMaterial("ElasticIsotropic", 1, STIFFENING * rock.young_modulus_kpa, rock.poisson_ratio)
        for tag, cell in enumerate((mesh.cells[:, NODE_ORDER] + 1).tolist(), start=1):
            ops.element("TenNodeTetrahedron", tag, *cell, 1)
        contacts = mesh.contacts
        for index, (pair, area) in enumerate(zip((contacts.nodes + 1).tolist(), contacts.areas, strict=True)):
            joint = conditions.joints[contacts.joint[index]]
            springs = joint.normal_stiffness_kpa_m * area, joint.shear_stiffness_kpa_m * area
            friction = float(joint.strength.tan_friction) / srf
            tag, normal = len(mesh.cells) + index + 1, contacts.frames[index, 0].tolist()
            ops.element("zeroLengthContactASDimplex", tag, *pair, *springs, friction, "-orient", *normal)
