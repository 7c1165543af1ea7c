"""How large the elements are on the removable blocks."""

from collections.abc import Iterator

import numpy as np

from backanalysis.slope.blocks import Assembly
from backanalysis.slope.model import Array
from backanalysis.slope.planes import GeometryError, edge_lengths, halves

MAX_FINE_FACES = 40_000
# By default, about this many triangles cover the removable blocks.
DEFAULT_FACES = 420
FEWEST_FACES_ON_A_BLOCK = 30
COARSE_RATIO = 2.5


def default_size(assembly: Assembly) -> float:
    return _size_for(assembly, DEFAULT_FACES)


def coarseness_warnings(assembly: Assembly, size: float) -> Iterator[str]:
    if size > COARSE_RATIO * (usual := default_size(assembly)):
        yield (
            f"solver.mesh_size_m: {size:.3g} m is far coarser than the default of {usual:.2g} m, and can put "
            "the SRF 15% too high. Run `check --converge`, or leave it out."
        )


def _size_for(assembly: Assembly, faces: int) -> float:
    """The size at which so many triangles cover the removable blocks."""
    return float(_side_for(assembly.areas[assembly.faces_of(assembly.removable)].sum() / faces))


def element_sizes(assembly: Assembly, size: float) -> tuple[Array, Array]:
    """Points all over the removable blocks, and the size of element wanted at each."""
    fine = assembly.faces_of(assembly.removable)
    if size < (least := _size_for(assembly, MAX_FINE_FACES)):
        raise GeometryError(
            f"solver.mesh_size_m: {size:g} m would put over {MAX_FINE_FACES:,} faces on the removable "
            f"blocks, which is the limit; use {1.05 * least:.2g} m or more"
        )
    sides = assembly.sides[fine]
    block_areas = np.bincount(sides.ravel() + 1, np.repeat(assembly.areas[fine], 2), assembly.count + 1)[1:]
    own = _side_for(block_areas / FEWEST_FACES_ON_A_BLOCK).clip(size / 3, size)
    sizes = np.append(np.where(assembly.removable, own, size), size)[sides].min(axis=1)
    seeds, sources = _spread_over(assembly.pieces.points[assembly.pieces.faces[fine]], sizes)
    cells = np.column_stack([(2 * seeds / sizes[sources, None]).round(), sizes[sources]])
    kept = np.unique(cells, axis=0, return_index=True)[1]
    return seeds[kept], sizes[sources[kept]]


def _spread_over(triangles: Array, spacing: Array) -> tuple[Array, Array]:
    """Points that cover each triangle at its own spacing or less, and the triangle that each lies on."""
    source, points, sources = np.arange(len(triangles)), [], []
    while len(triangles):
        long = edge_lengths(triangles).max(axis=1) > spacing[source]
        points.append(triangles[~long].reshape(-1, 3))
        sources.append(np.repeat(source[~long], 3))
        triangles, source = halves(triangles[long]), np.tile(source[long], 2)
    return np.vstack(points), np.concatenate(sources)


def _side_for(triangle_area: Array) -> Array:
    return np.sqrt(triangle_area * 4 / np.sqrt(3))
