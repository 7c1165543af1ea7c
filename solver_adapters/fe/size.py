"""How large a model is before it is built, and when a dense inverse pays."""

from backanalysis.slope.model import BlockMesh

MOST_UNKNOWNS = 1_000_000
# A dense inverse on the joint unknowns costs the cube of their number, and then makes every product with it
# several times faster. Small ones are made at once; larger ones when sparse products have cost as much.
DENSE_FOR_ONE_BLOCK, DENSE_AT_ONCE, DENSE_AT_MOST = 1500, 4500, 7500
JOINT_UNKNOWNS_PER_PRODUCT = 20


def unknowns(mesh: BlockMesh) -> int:
    """Within a few per cent: Euler's formula gives the edges, and so the mid-side nodes."""
    surface = len(mesh.ground_faces) + len(mesh.support_faces) + 2 * len(mesh.joint_faces)
    corners = len(mesh.points) + len(mesh.joint_faces) // 2
    return 3 * (2 * corners + len(mesh.tets) + surface // 2 - len(mesh.support_faces))


def session_bytes(mesh: BlockMesh) -> int:
    """A little above the measured peaks, which come while the model is factorised."""
    joint_unknowns = 4.5 * len(mesh.joint_faces)
    dense = 22 * joint_unknowns**2 if joint_unknowns <= DENSE_AT_MOST else 0
    return int(3e8 + 120 * unknowns(mesh) ** (4 / 3) + dense)
