"""Exact elimination of a symmetric matrix's unknowns, which leaves a dense stiffness on any that are kept.

This is multifrontal Cholesky on a nested dissection, stopped before the last front. LAPACK does the
arithmetic; the sparse solvers that have wheels for every platform do not hand that last front back.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from backanalysis.slope.model import Array

Precision = type[np.floating]


class _Front(NamedTuple):
    own: slice
    border: Array
    diagonal: Array
    below: Array


class Condensation:
    """The eliminated part of a symmetric matrix, which carries loads in and solutions back out.

    It is worked out in double precision and kept in `precision`: a solve costs what reading it costs, and
    rounding a finished factor loses only the square root of the digits that factorising so would.
    """

    def __init__(self, fronts: list[_Front], eliminated: int, precision: Precision) -> None:
        self._fronts, self._eliminated, self._precision = fronts, eliminated, precision
        self._tpsv = blas.get_blas_funcs("tpsv", dtype=precision)

    @classmethod
    def of(
        cls, matrix: sparse.csr_array, ends: Array, heights: Array, precision: Precision
    ) -> tuple[Self, Array]:
        """Factorise a matrix that is in elimination order; also gives the lower triangle of what remains."""
        fronts: list[_Front] = []
        pending: list[tuple[Array, Array]] = []
        for start, end, height in zip([0, *ends], ends, heights, strict=False):
            children = [pending.pop(), pending.pop()] if height else []
            border, diagonal, below, update = _assemble(matrix, start, end, children)
            if end > start:
                diagonal = _cholesky(diagonal)
                if len(border):
                    below = blas.dtrsm(1.0, diagonal, below, side=1, lower=1, trans_a=1, overwrite_b=1)
                    update = blas.dsyrk(-1.0, below, 1.0, update, lower=1, overwrite_c=1)
                packed = lapack.dtrttp(diagonal, uplo="L")[0].astype(precision)
                fronts.append(_Front(slice(start, end), border, packed, below.astype(precision)))
            pending.append((border, update))
        return cls(fronts, ends[-1], precision), _assemble(matrix, ends[-1], matrix.shape[0], pending)[1]

    def around(self, unknowns: Array) -> Self:
        """Only the fronts that are needed when loads act, and answers are wanted, on these unknowns alone."""
        reached = np.zeros(self._eliminated, dtype=bool)
        reached[unknowns] = True
        fronts = []
        for front in self._fronts:
            if reached[front.own].any():
                reached[front.border] = True
                fronts.append(front)
        return type(self)(fronts, self._eliminated, self._precision)

    def forward(self, load: Array) -> tuple[Array, Array]:
        """The part of a load that `backward` needs, and the equivalent load on the kept unknowns."""
        load = load.astype(self._precision)
        for own, border, diagonal, below in self._fronts:
            load[own] = self._tpsv(own.stop - own.start, diagonal, load[own], lower=1)
            load[border] -= below @ load[own]
        return load[: self._eliminated], load[self._eliminated :]

    def backward(self, forwarded: Array, kept: Array) -> Array:
        solution = np.concatenate([forwarded, kept], dtype=self._precision)
        for own, border, diagonal, below in reversed(self._fronts):
            solution[own] = self._tpsv(
                own.stop - own.start, diagonal, solution[own] - solution[border] @ below, lower=1, trans=1
            )
        return solution.astype(float)


def invert(lower_triangle: Array, precision: Precision) -> Array:
    """The lower triangle of a positive definite matrix's inverse. The one given is overwritten."""
    factor = _cholesky(lower_triangle).astype(precision)
    return lapack.get_lapack_funcs("potri", dtype=precision)(factor, lower=1, overwrite_c=1)[0]


def _cholesky(lower_triangle: Array) -> Array:
    factor, failed = lapack.dpotrf(lower_triangle, lower=1, clean=0, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the stiffness matrix is singular")
    return factor


def _assemble(
    matrix: sparse.csr_array, start: int, end: int, children: list[tuple[Array, Array]]
) -> tuple[Array, Array, Array, Array]:
    """A front's border unknowns, and its three lower blocks: own by own, border by own, border by border."""
    entries = slice(matrix.indptr[start], matrix.indptr[end])
    columns = np.repeat(np.arange(end - start), np.diff(matrix.indptr[start : end + 1]))
    rows, values = matrix.indices[entries], matrix.data[entries]
    outside = rows >= end
    inside = (rows >= start) & ~outside
    border = np.unique(
        np.concatenate([rows[outside], *(unknowns[unknowns >= end] for unknowns, _ in children)])
    )
    diagonal = np.zeros((end - start, end - start), order="F")
    below = np.zeros((len(border), end - start), order="F")
    update = np.zeros((len(border), len(border)), order="F")
    diagonal[rows[inside] - start, columns[inside]] = values[inside]
    below[np.searchsorted(border, rows[outside]), columns[outside]] = values[outside]
    for unknowns, child in children:
        split = int(np.searchsorted(unknowns, end))
        own, rest = (
            _runs(unknowns[:split] - start, 0),
            _runs(np.searchsorted(border, unknowns[split:]), split),
        )
        _add(diagonal, child, own, own)
        _add(below, child, rest, own)
        _add(update, child, rest, rest)
    return border, diagonal, below, update


def _runs(places: Array, offset: int) -> list[tuple[slice, slice]]:
    """Consecutive places as (target, source) slices, which add far faster than index arrays."""
    breaks = [*np.flatnonzero(np.diff(places, prepend=-2) != 1).tolist(), len(places)]
    return [
        (slice(int(places[first]), int(places[first]) + last - first), slice(offset + first, offset + last))
        for first, last in zip(breaks, breaks[1:], strict=False)
    ]


def _add(
    target: Array, source: Array, rows: list[tuple[slice, slice]], columns: list[tuple[slice, slice]]
) -> None:
    for index, (to_columns, from_columns) in enumerate(columns):
        for to_rows, from_rows in rows[index:] if rows is columns else rows:
            target[to_rows, to_columns] += source[from_rows, from_columns]
