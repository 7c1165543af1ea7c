"""From samples to a learner's matrix. Every step here is fitted on the training samples alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial import KDTree

from backanalysis.errors import InputError
from backanalysis.susceptibility.ratios import FrequencyRatio, ratio_index
from backanalysis.susceptibility.samples import Samples
from backanalysis.susceptibility.study import Preparation

LOW_INDEX_SHARE = 0.4
MAX_EXPANDED_COLUMNS = 2000
_LEAST_NEGATIVES = 3


@dataclass(frozen=True)
class Column:
    name: str
    factor: int
    encode: Callable[[np.ndarray], np.ndarray]
    discrete: bool = False


@dataclass(frozen=True)
class Transform:
    """Factor values in, a matrix with no gaps out. Each of its columns is contiguous."""

    columns: tuple[Column, ...]
    products: tuple[tuple[int, int], ...] = ()

    @property
    def names(self) -> list[str]:
        names = [column.name for column in self.columns]
        return names + [f"{names[one]} × {names[other]}" for one, other in self.products]

    @property
    def factors(self) -> list[int]:
        return sorted({column.factor for column in self.columns})

    def __call__(self, values: np.ndarray) -> np.ndarray:
        matrix = np.empty((len(self.columns), len(values)), np.float32)
        for row, column in zip(matrix, self.columns, strict=True):
            row[:] = column.encode(values[:, column.factor])
        return self.expanded(matrix.T)

    def expanded(self, matrix: np.ndarray) -> np.ndarray:
        if not self.products:
            return matrix
        one, other = np.array(self.products).T
        return np.concatenate([matrix.T, matrix.T[one] * matrix.T[other]]).T


@dataclass(frozen=True)
class Prepared:
    transform: Transform
    matrix: np.ndarray
    label: np.ndarray


def prepare(samples: Samples, how: Preparation, seed: int, factors: Sequence[int] | None = None) -> Prepared:
    """`factors` are those that a wrapper has chosen; without them, screening and the filter choose."""
    factors = screened(samples, how) if factors is None else factors
    columns = tuple(column for index in factors for column in _columns(samples, index, how.encoding))
    training = samples[samples.label | _negatives(samples, how)]
    matrix, label = Transform(columns)(training.values), training.label
    if how.balance == "smotenc-tomek":
        matrix, label = _smotenc_tomek(matrix, label, np.array([c.discrete for c in columns]), seed)
    products = tuple(combinations_with_replacement(range(len(columns)), 2)) if how.expand else ()
    if len(products) > MAX_EXPANDED_COLUMNS:
        raise InputError(
            f"expand: {len(products):,} products pass the limit of {MAX_EXPANDED_COLUMNS:,}; "
            'use fewer factors, or encoding = "label"'
        )
    transform = Transform(columns, products)
    return Prepared(transform, transform.expanded(matrix), label)


def varying(samples: Samples) -> list[int]:
    low, high = np.fmin.reduce(samples.values), np.fmax.reduce(samples.values)
    return np.flatnonzero(high > low).tolist()


def screened(samples: Samples, how: Preparation) -> list[int]:
    """The factors that vary, and pass the Pearson, VIF and filter tests that are asked for."""
    kept = varying(samples) or [0]
    if len(kept) == 1 or not (how.max_correlation or how.max_vif or how.selection == "filter"):
        return kept
    pearson = correlations(samples)
    if how.max_correlation:
        passed: list[int] = []
        for index in kept:
            if (np.abs(pearson[index, passed]) <= how.max_correlation).all():
                passed.append(index)
        kept = passed
    while how.max_vif and (inflation := variance_inflation(pearson[np.ix_(kept, kept)])).max() > how.max_vif:
        del kept[inflation.argmax()]
    if how.selection == "filter":
        strength = np.abs(pearson[-1, kept])
        least = min(2 / np.sqrt(len(samples)), strength.max())
        kept = [index for index, value in zip(kept, strength, strict=True) if value >= least]
    return kept


def correlations(samples: Samples) -> np.ndarray:
    """Pearson's r among the factors and, last, the label. Classes and directions enter by their ratios."""
    columns = []
    for index, factor in enumerate(samples.factors):
        encoding = "frequency-ratio" if factor.categories or factor.circular else "label"
        columns.append(_columns(samples, index, encoding)[0].encode(samples.values[:, index]))
    with np.errstate(invalid="ignore", divide="ignore"):
        pearson = np.nan_to_num(np.corrcoef([*columns, samples.label]))
    np.fill_diagonal(pearson, 1)
    return pearson


def variance_inflation(pearson: np.ndarray) -> np.ndarray:
    return np.diag(np.linalg.inv(pearson + 1e-9 * np.eye(len(pearson))))


def _columns(samples: Samples, index: int, encoding: str) -> list[Column]:
    factor, values = samples.factors[index], samples.values[:, index]
    name, known = factor.name, values[np.isfinite(values)]
    if encoding == "frequency-ratio":
        return [Column(name, index, FrequencyRatio.fit(samples, index), discrete=True)]
    if factor.circular:
        return [
            Column(f"{name} (east)", index, lambda angle: _filled(np.sin(np.radians(angle)), 0)),
            Column(f"{name} (north)", index, lambda angle: _filled(np.cos(np.radians(angle)), 0)),
        ]
    if not factor.categories:
        typical = float(np.median(known)) if len(known) else 0.0
        return [Column(name, index, lambda given: _filled(given, typical))]
    commonest, count = int(np.bincount(known.astype(int), minlength=1).argmax()), len(factor.categories)

    def looked_up(title: str, table: Sequence[float] | np.ndarray) -> Column:
        return Column(title, index, lambda codes: np.take(table, _filled(codes, commonest).astype(int)), True)

    if encoding == "one-hot":
        present = np.unique(known).astype(int) if len(known) else [commonest]
        return [
            looked_up(f"{name} = {factor.categories[code]}", np.arange(count) == code) for code in present
        ]
    if encoding == "weighted" and not factor.weights:
        raise InputError(f'encoding = "weighted" needs weights for the classes of {name!r}')
    return [looked_up(name, factor.weights if encoding == "weighted" else np.arange(count))]


def _filled(values: np.ndarray, typical: float) -> np.ndarray:
    gaps = np.isnan(values)
    return np.where(gaps, typical, values) if gaps.any() else values


def _negatives(samples: Samples, how: Preparation) -> np.ndarray:
    chosen = ~samples.label & samples.scored
    if how.negatives == "buffered":
        chosen &= KDTree(samples.xy[samples.label]).query(samples.xy)[0] > how.negatives_beyond_m
    elif how.negatives == "low-index":
        index = ratio_index(samples)
        chosen &= index <= np.quantile(index[chosen], LOW_INDEX_SHARE)
    elif how.negatives == "flat":
        names = [factor.name.casefold() for factor in samples.factors]
        if "slope" not in names:
            raise InputError('negatives = "flat" needs a factor named slope')
        chosen = ~samples.label & (samples.values[:, names.index("slope")] < how.flat_below_deg)
    if chosen.sum() < _LEAST_NEGATIVES:
        raise InputError(f'negatives = "{how.negatives}" leaves too few stable samples in a fold; loosen it')
    return chosen


def _smotenc_tomek(
    matrix: np.ndarray, label: np.ndarray, discrete: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    from imblearn.over_sampling import SMOTE, SMOTENC, RandomOverSampler
    from imblearn.under_sampling import TomekLinks

    options = {"k_neighbors": min(5, int(np.bincount(label).min()) - 1), "random_state": seed}
    if discrete.all():
        sampler = RandomOverSampler(random_state=seed)
    else:
        sampler = SMOTENC(discrete.tolist(), **options) if discrete.any() else SMOTE(**options)
    # Both steps look for neighbours, so no column may outweigh the others by its unit.
    spread = matrix.std(axis=0, dtype=float)
    spread[discrete | (spread == 0)] = 1
    scaled, label = sampler.fit_resample(matrix / spread, label)
    scaled, label = TomekLinks(sampling_strategy="all").fit_resample(scaled, label)
    return (scaled * spread).astype(np.float32), label
