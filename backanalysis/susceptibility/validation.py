"""Cross-validation of the whole recipe: nothing that is fitted ever sees its fold's test samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backanalysis.learn.importance import permutation_importance
from backanalysis.learn.validation import HeldOut
from backanalysis.susceptibility import scores
from backanalysis.susceptibility.folds import Split, block_side_m, blocks_of
from backanalysis.susceptibility.recipe import Fitted, fit
from backanalysis.susceptibility.samples import Samples
from backanalysis.susceptibility.study import Settings
from backanalysis.susceptibility.threads import each

BOOTSTRAPS = 400
_SHUFFLES = 3


@dataclass(frozen=True)
class Scored:
    """One model's scores for the test samples of each split."""

    samples: Samples
    splits: list[Split]
    scores: list[np.ndarray]
    blocks: int

    @cached_property
    def labels(self) -> list[np.ndarray]:
        return [self.samples.label[split.test] for split in self.splits]

    @cached_property
    def auc(self) -> float:
        """The mean over folds: pooling them would mix scores from different models."""
        return float(np.mean([scores.auc(*fold) for fold in zip(self.labels, self.scores, strict=True)]))

    @cached_property
    def resampled_auc(self) -> np.ndarray:
        """Whole blocks are redrawn, as neighbours are not independent. Every model gets the same draws."""
        block = blocks_of(self.samples, block_side_m(self.samples, self.blocks), np.zeros(2))
        draws = np.random.default_rng(0).exponential(size=(BOOTSTRAPS, block.max() + 1))
        total = np.zeros(BOOTSTRAPS)
        for split, label, score in zip(self.splits, self.labels, self.scores, strict=True):
            rank, of_rows = np.unique(score, return_inverse=True)[1], block[split.test]
            total += [scores.weighted_auc(label, rank, weights[of_rows]) for weights in draws]
        return total / len(self.splits)

    @cached_property
    def interval(self) -> tuple[float, float]:
        low, high = np.clip(self.auc + np.array([-1, 1]) * _half_width(self.resampled_auc), 0, 1)
        return float(low), float(high)

    def gain_over(self, other: "Scored") -> tuple[float, float, float]:
        """The gain in AUC, with the ends of its interval."""
        gain, half = self.auc - other.auc, _half_width(self.resampled_auc - other.resampled_auc)
        return gain, gain - half, gain + half

    @cached_property
    def confusion(self) -> np.ndarray:
        """Each sample is counted once, in the first repeat."""
        first = [index for index, split in enumerate(self.splits) if split.repeat == self.splits[0].repeat]
        return np.sum([scores.confusion(self.labels[index], self.scores[index]) for index in first], axis=0)

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the folds' curves."""
        from sklearn.metrics import roc_curve

        steps = np.linspace(0, 1, 101)
        curves = [
            np.interp(steps, *roc_curve(*fold)[:2]) for fold in zip(self.labels, self.scores, strict=True)
        ]
        return np.append(0, steps), np.append(0, np.mean(curves, axis=0))


@dataclass(frozen=True)
class Validation:
    """`importance` is folds by factors: the held-out AUC lost when a factor is shuffled.

    `outranked` is, for each held-out landslide sample, the share of the ground that its fold scores lower.
    """

    chosen: Scored
    members: dict[str, Scored]
    importance: np.ndarray
    outranked: np.ndarray


def validate(
    samples: Samples, splits: list[Split], settings: Settings, step: str, ground: np.ndarray | None = None
) -> Validation:
    """`ground` holds the factors of places across the map. Without it, only the scores are measured."""

    def run(split: Split) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray, np.ndarray]:
        fitted, test = fit(samples[split.train], settings), samples[split.test]
        members = {title: member(test.values) for title, member in fitted.members.items()}
        predicted = fitted.blend(members)
        if ground is None:
            return predicted, members, np.empty(0), np.empty(0)
        losses = _permutation_losses(fitted, test, predicted, settings.seed)
        return predicted, members, losses, _share_below(predicted[test.label], np.sort(fitted(ground)))

    chosen, members, importance, outranked = zip(*each(step, run, splits), strict=True)

    def held_out(predicted: list[np.ndarray]) -> Scored:
        return Scored(samples, splits, predicted, settings.validation.blocks)

    by_title = {title: held_out([fold[title] for fold in members]) for title in members[0]}
    return Validation(held_out(list(chosen)), by_title, np.array(importance), np.concatenate(outranked))


def _share_below(score: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Ties count half."""
    return (ordered.searchsorted(score, "left") + ordered.searchsorted(score, "right")) / (2 * len(ordered))


def _half_width(resampled: np.ndarray) -> float:
    """Of a 95% interval. It is 2.2 and not 1.96 standard errors, since these come from few blocks."""
    return 2.2 * float(resampled.std())


def _permutation_losses(fitted: Fitted, test: Samples, predicted: np.ndarray, seed: int) -> np.ndarray:
    """One fold at a time, so that no fold's models need be kept."""
    rows, losses = np.arange(len(test)), np.zeros(len(test.factors))
    losses[fitted.factors], _ = permutation_importance(
        HeldOut(predicted, [fitted], [(rows[:0], rows)]),
        test.values,
        test.label,
        lambda label, score: -scores.auc(label, score),
        np.random.default_rng(seed),
        repeats=_SHUFFLES,
        groups=[[index] for index in fitted.factors],
    )
    return losses
