"""Fitting: selection, tuning and the blend, all judged on spatial folds inside the training samples."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from backanalysis.events import Progress, emit
from backanalysis.learn.validation import Predictor
from backanalysis.susceptibility.folds import Split, spatial_splits
from backanalysis.susceptibility.models import KINDS, fit_learner
from backanalysis.susceptibility.preparation import Prepared, prepare, screened
from backanalysis.susceptibility.samples import Samples
from backanalysis.susceptibility.scores import objective
from backanalysis.susceptibility.study import Model, Settings

INNER_FOLDS = 3
# A model's weight in the blend falls by a factor of e for each such gap to the best; about the score's noise.
BLEND_SOFTNESS = 0.02
LEAST_WEIGHT = 0.05
LEAST_WRAPPER_GAIN = 0.005
# Forests that are only compared are small. The wrapper compares hundreds, each on a few factors.
TRIAL_TREES, WRAPPER_TREES = 40, 12
# Likewise, LightGBM as it comes is weighed in the blend by a model that goes as far in a third of the steps.
_TRIAL_SETTINGS = {"lightgbm": {"n_estimators": 67, "learning_rate": 0.15}}

Judge = Callable[[Mapping[str, Any]], float]


@dataclass(frozen=True)
class Member:
    model: Model
    settings: dict[str, Any]
    prepared: Prepared
    learner: Predictor
    inner_score: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.learner(self.prepared.transform(values))


@dataclass(frozen=True)
class Fitted:
    """Every model that was fitted, by title, and the weights of those that make the map."""

    members: dict[str, Member]
    weights: dict[str, float]

    @property
    def factors(self) -> list[int]:
        return sorted(
            {index for title in self.weights for index in self.members[title].prepared.transform.factors}
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.blend({title: self.members[title](values) for title in self.weights})

    def blend(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        total = sum(weight * scores[title] for title, weight in self.weights.items())
        return np.clip(total, 0, 1).astype(np.float32)


def fit(samples: Samples, settings: Settings, step: str = "") -> Fitted:
    """Progress is shown under the name `step`, if it has one."""
    inner = settings.validation.model_copy(update={"folds": INNER_FOLDS, "repeats": 1})
    splits, candidates = spatial_splits(samples, inner, settings.seed), settings.candidates()
    members, entered = {}, []
    for done, (title, model) in enumerate(candidates.items()):
        if step:
            emit(Progress(step, done, len(candidates), title))
        if model.name == "frequency-ratio":
            model = model.model_copy(update={"encoding": "frequency-ratio", "expand": False})
        factors = _wrapper(samples, splits, model, settings) if model.selection == "wrapper" else None
        prepared = prepare(samples, model, settings.seed, factors)
        compared = len(candidates) > 1 or model.tuning != "none"
        judge = _judge(samples, splits if compared else [], model, settings, factors, TRIAL_TREES)
        trial = _TRIAL_SETTINGS.get(model.name, {}) if model.tuning == "none" else {}
        versions = {title: (dict(model.settings), judge(model.settings or trial))}
        if model.tuning != "none":
            versions[f"{title}, tuned"] = max(
                versions[title], _tune(judge, model, settings), key=lambda v: v[1]
            )
        for name, (chosen, score) in versions.items():
            learner = fit_learner(model.name, chosen, prepared.matrix, prepared.label, settings.seed)
            members[name] = Member(model, chosen, prepared, learner, score)
        entered.append(name)
    if step:
        emit(Progress(step, len(candidates), len(candidates)))
    weights = _weights(np.array([members[name].inner_score for name in entered]), settings.choice.combine)
    return Fitted(members, {name: float(w) for name, w in zip(entered, weights, strict=True) if w})


def _weights(scores: np.ndarray, combine: str) -> np.ndarray:
    if combine == "best":
        return np.eye(len(scores))[scores.argmax()]
    weights = np.exp((scores - scores.max()) / BLEND_SOFTNESS)
    weights[weights < LEAST_WEIGHT] = 0
    return weights / weights.sum()


def _judge(
    samples: Samples,
    splits: list[Split],
    model: Model,
    settings: Settings,
    factors: list[int] | None,
    trees: int,
) -> Judge:
    """Scores a learner's settings. Each inner fold is prepared once, from its own training samples."""
    folds = [(prepare(samples[s.train], model, settings.seed, factors), samples[s.test]) for s in splits]

    def judge(chosen: Mapping[str, Any]) -> float:
        scores = []
        for prepared, test in folds:
            learner = fit_learner(model.name, chosen, prepared.matrix, prepared.label, settings.seed, trees)
            scores.append(
                objective(settings.choice.objective, test.label, learner(prepared.transform(test.values)))
            )
        return float(np.mean(scores)) if scores else 0.5

    return judge


def _wrapper(samples: Samples, splits: list[Split], model: Model, settings: Settings) -> list[int]:
    """Add the factor that helps most, until none does."""
    waiting, chosen, best = screened(samples, model), list[int](), -np.inf
    while waiting and splits:
        scores = [
            _judge(samples, splits, model, settings, [*chosen, index], WRAPPER_TREES)(model.settings)
            for index in waiting
        ]
        if max(scores) < best + LEAST_WRAPPER_GAIN:
            break
        best = max(scores)
        chosen.append(waiting.pop(int(np.argmax(scores))))
    return chosen or waiting


def _tune(judge: Judge, model: Model, settings: Settings) -> tuple[dict[str, Any], float]:
    """The best settings within the budget. Those that the study file fixes are left alone."""
    space = {key: span for key, span in KINDS[model.name].space.items() if key not in model.settings}
    deadline = time.monotonic() + (settings.choice.seconds or np.inf)
    tried: list[tuple[dict[str, Any], float]] = []

    def attempt(chosen: dict[str, Any]) -> float:
        tried.append((chosen | model.settings, judge(chosen | model.settings)))
        return tried[-1][1]

    if model.tuning == "grid" or not space:
        for chosen in _grid(space, settings.choice.trials):
            attempt(chosen)
            if time.monotonic() > deadline:
                break
    else:
        _tpe(attempt, space, settings)
    return max(tried, key=lambda trial: trial[1])


def _is_wide(low: float, high: float) -> bool:
    return high >= 20 * low


def _grid(space: dict[str, tuple[float, float]], trials: int) -> list[dict[str, Any]]:
    """The finest even grid over the first two settings that fits the budget."""
    keys = list(space)[:2]
    count = int(trials ** (1 / max(len(keys), 1)) + 1e-9)
    axes = []
    for low, high in (space[key] for key in keys):
        steps = (np.geomspace if _is_wide(low, high) else np.linspace)(low, high, count)
        axes.append(np.unique(steps.round().astype(int) if isinstance(low, int) else steps).tolist())
    return [dict(zip(keys, point, strict=True)) for point in product(*axes)]


def _tpe(
    attempt: Callable[[dict[str, Any]], float], space: dict[str, tuple[Any, Any]], settings: Settings
) -> None:
    import optuna

    def suggest(trial: Any, key: str, low: Any, high: Any) -> float:
        draw = trial.suggest_int if isinstance(low, int) else trial.suggest_float
        return draw(key, low, high, log=_is_wide(low, high))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    trials = settings.choice.trials
    sampler = optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=min(10, trials // 2 + 1))
    optuna.create_study(direction="maximize", sampler=sampler).optimize(
        lambda trial: attempt({key: suggest(trial, key, *span) for key, span in space.items()}),
        n_trials=trials,
        timeout=settings.choice.seconds,
    )
