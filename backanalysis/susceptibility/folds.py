"""Which samples train and which test."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from backanalysis.learn.validation import stratified_folds
from backanalysis.susceptibility.samples import Samples
from backanalysis.susceptibility.study import ValidationSettings

BUFFER_SHARE_OF_BLOCK = 0.05


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    repeat: int = 0
    fold: int = 0


def block_side_m(samples: Samples, blocks: int) -> float:
    """The side at which about so many square blocks hold samples, whatever the shape of the ground."""
    xy = samples.xy[samples.scored]
    side = float(np.ptp(xy, axis=0).max()) or 1.0
    for _ in range(60):
        if len(np.unique(_keys((xy - xy.min(axis=0)) / side))) >= blocks:
            break
        side *= 0.9
    return side


def blocks_of(samples: Samples, side_m: float, shift: np.ndarray) -> np.ndarray:
    """A block number for each sample. A landslide goes whole to the block of its middle."""
    _, group, size = np.unique(samples.group, return_inverse=True, return_counts=True)
    middle = np.column_stack([np.bincount(group, axis) / size for axis in samples.xy.T])
    return np.unique(_keys((middle - middle.min(axis=0)) / side_m + shift), return_inverse=True)[1][group]


def buffer_m(settings: ValidationSettings, side_m: float) -> float:
    return BUFFER_SHARE_OF_BLOCK * side_m if settings.buffer_m is None else settings.buffer_m


def spatial_splits(samples: Samples, settings: ValidationSettings, seed: int) -> list[Split]:
    """Whole blocks are held out, and training samples within the buffer of a test sample are dropped."""
    rng, side, splits = np.random.default_rng(seed), block_side_m(samples, settings.blocks), []
    for repeat in range(settings.repeats):
        block = blocks_of(samples, side, rng.random(2))
        fold_of = _deal(block, samples.label & samples.scored, settings.folds, rng)[block]
        for fold in range(settings.folds):
            held = fold_of == fold
            distance = KDTree(samples.xy[held & samples.scored]).query(samples.xy)[0]
            train = ~held & (distance > buffer_m(settings, side))
            splits.append(Split(np.flatnonzero(train), np.flatnonzero(held & samples.scored), repeat, fold))
    return _usable(splits, samples)


def random_splits(samples: Samples, folds: int, seed: int) -> list[Split]:
    """Rows dealt at random, as in most studies: neighbours, and cells of one landslide, are parted."""
    dealt = stratified_folds(samples.label + 2 * samples.scored, folds, np.random.default_rng(seed))
    splits = [Split(train, test[samples.scored[test]], 0, fold) for fold, (train, test) in enumerate(dealt)]
    return _usable(splits, samples)


def _keys(positions: np.ndarray) -> np.ndarray:
    return np.floor(positions) @ np.array([1, 1j])


def _deal(block: np.ndarray, failed: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Blocks are ranked by their landslides, and each run of them is dealt at random, one to a fold."""
    count = np.bincount(block, failed)
    ranked = np.lexsort((rng.random(len(count)), -count))
    fold_of = np.empty(len(count), int)
    fold_of[ranked] = np.concatenate([rng.permutation(folds) for _ in ranked[::folds]])[: len(count)]
    return fold_of


def _usable(splits: list[Split], samples: Samples) -> list[Split]:
    def least(rows: np.ndarray) -> int:
        return int(np.bincount(samples.label[rows][samples.scored[rows]], minlength=2).min())

    return [split for split in splits if least(split.test) >= 1 and least(split.train) >= 3]
