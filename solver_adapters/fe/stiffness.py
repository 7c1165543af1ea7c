"""The sparse operators of the model: the rock's stiffness, and the gaps across the joints."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from backanalysis.slope.model import Rock
from solver_adapters.mesh.quadratic import SHAPE_SLOPES, QuadraticMesh, barycentric_gradients

# Straight-sided cells share one table of integrals, [node, node, corner coordinate, corner coordinate].
_SLOPE_PRODUCTS = np.einsum("qam,qbn->abmn", SHAPE_SLOPES, SHAPE_SLOPES).reshape(100, 16) / 4


def rock_stiffness(mesh: QuadraticMesh, rocks: Sequence[Rock]) -> sparse.csr_array:
    """The unsupported stiffness matrix in kN/m; unknown `3 * node + axis`."""
    young = np.array([rock.young_modulus_kpa for rock in rocks])[mesh.cell_domain]
    poisson = np.array([rock.poisson_ratio for rock in rocks])[mesh.cell_domain]
    gradients, volumes = barycentric_gradients(mesh)
    shear = (volumes * young / (2 * (1 + poisson)))[:, None, None, None, None]
    lame = shear * (2 * poisson / (1 - 2 * poisson))[:, None, None, None, None]
    outer = gradients[:, :, None, :, None] * gradients[:, None, :, None, :]
    trace = np.trace(outer, axis1=3, axis2=4)[..., None, None]
    by_corner = lame * outer + shear * (outer.swapaxes(3, 4) + trace * np.eye(3))

    node_count = len(mesh.nodes)
    pairs = (mesh.cells[:, :, None] * node_count + mesh.cells[:, None, :]).ravel()
    order = np.argsort(pairs)
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    adding = sparse.csr_array((np.ones(len(pairs)), order, np.append(starts, len(pairs))))
    blocks = adding @ (_SLOPE_PRODUCTS @ by_corner.reshape(-1, 16, 9)).reshape(-1, 9)
    rows, columns = np.divmod(pairs[order[starts]], node_count)
    row_starts = np.searchsorted(rows, np.arange(node_count + 1))
    return sparse.bsr_array((blocks.reshape(-1, 3, 3), columns, row_starts)).tocsr()


def gap_operator(mesh: QuadraticMesh) -> sparse.csr_array:
    """Takes nodal displacements to the contacts' gaps, each in its own frame."""
    contacts = mesh.contacts
    blocks = np.stack([-contacts.frames, contacts.frames], axis=1).reshape(-1, 3, 3)
    layout = (blocks, contacts.nodes.ravel(), np.arange(len(contacts.areas) + 1) * 2)
    return sparse.bsr_array(layout, shape=(3 * len(contacts.areas), mesh.nodes.size)).tocsr()
