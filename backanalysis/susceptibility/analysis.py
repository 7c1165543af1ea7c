"""From a site to its map: validate, fit, predict, classify and explain."""

from dataclasses import dataclass

import numpy as np

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.susceptibility import folds
from backanalysis.susceptibility.explanation import Explanation, chosen_elements, explain, lattice_cells
from backanalysis.susceptibility.factors import MECHANICS, TERRAIN
from backanalysis.susceptibility.preparation import varying
from backanalysis.susceptibility.ratios import Classing
from backanalysis.susceptibility.recipe import Fitted, fit
from backanalysis.susceptibility.samples import Samples, at_most
from backanalysis.susceptibility.scores import THRESHOLD
from backanalysis.susceptibility.site import Site
from backanalysis.susceptibility.study import Study
from backanalysis.susceptibility.survey import TooFewSamples
from backanalysis.susceptibility.threads import each
from backanalysis.susceptibility.validation import Scored, Validation, validate
from backanalysis.susceptibility.zones import Zones, class_breaks, histogram

TILE_CELLS = 2**16
STATISTICS_CELLS = 250_000
RANKED_PLACES = 2500


@dataclass(frozen=True)
class Analysis:
    """`score` and `beyond` run over the site's elements; `beyond` counts the factors that extrapolate."""

    study: Study
    site: Site
    fitted: Fitted
    spatial: Validation
    random: Validation
    groups: dict[str, Scored]
    block_m: float
    score: np.ndarray
    beyond: np.ndarray
    zones: Zones
    held_out_landslides: np.ndarray
    explanation: Explanation
    class_statistics: list[tuple[str, str, float, int, float]]

    @property
    def established(self) -> bool:
        """A chance likeness of two folds counts twice, once each way, which doubles the AUC's variance."""
        held_out = self.spatial.chosen
        return held_out.auc - 2**0.5 * (held_out.auc - held_out.interval[0]) > 0.5

    @property
    def buffer_m(self) -> float:
        return folds.buffer_m(self.study.settings.validation, self.block_m)

    @property
    def active(self) -> np.ndarray | None:
        """Which deformation areas are active landslides. A known one stays so, whatever the model says."""
        if self.study.settings.units.kind != "deformation":
            return None
        return np.isin(np.arange(len(self.score)), self.site.landslides) | (self.score >= THRESHOLD)

    @property
    def extrapolated_share(self) -> float:
        return np.count_nonzero(self.beyond) / np.count_nonzero(np.isfinite(self.score))


def analyse(site: Site, study: Study) -> Analysis:
    settings, samples, chosen = study.settings, site.samples, chosen_elements(site, study)
    _note_constant_factors(samples, study.source)
    splits = _spatial_splits(samples, study)
    fitted = fit(samples, settings, "Fitting")
    ground = at_most(_ground(site, RANKED_PLACES), RANKED_PLACES, np.random.default_rng(settings.seed))
    spatial = validate(samples, splits, settings, "Spatial cross-validation", site.values_at(ground))
    at_random = folds.random_splits(samples, settings.validation.folds, settings.seed)
    random = validate(samples, at_random, settings, "Random cross-validation")
    groups = {}
    if {factor.group for factor in samples.factors} == {TERRAIN, MECHANICS}:
        for name in (TERRAIN, MECHANICS):
            groups[name] = validate(samples.of_group(name), splits, settings, f"With {name} alone").chosen
        groups["both"] = spatial.chosen
    score, beyond = predict(site, fitted)
    return Analysis(
        study,
        site,
        fitted,
        spatial,
        random,
        groups,
        folds.block_side_m(samples, settings.validation.blocks),
        score,
        beyond,
        _zones(site, score, settings.output.classes),
        # Each fold's model has a scale of its own, so its scores reach the map's by their rank on the ground.
        np.quantile(score[ground], spatial.outranked),
        explain(site, fitted, score, chosen, study),
        _class_statistics(site),
    )


def _spatial_splits(samples: Samples, study: Study) -> list[folds.Split]:
    how = study.settings.validation
    splits, planned = folds.spatial_splits(samples, how, study.settings.seed), how.folds * how.repeats
    if len(splits) < max(2, 0.6 * planned):
        raise TooFewSamples(
            f"{study.source}: only {len(splits)} of {planned} spatial folds have landslides and stable "
            "ground on each side, so no map can be tested; add landslides from other parts of the area, "
            "or reduce validation.buffer_m"
        )
    return splits


def predict(site: Site, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """Each element's score, and how many of its factors are missing or outside what the samples hold."""
    samples, used = site.samples, fitted.factors
    low, high = np.fmin.reduce(samples.values), np.fmax.reduce(samples.values)
    score, beyond = np.full(len(site.searched), np.nan, np.float32), np.zeros(len(site.searched), np.uint8)

    def run(start: int) -> None:
        tile = slice(start, min(start + TILE_CELLS, len(score)))
        if site.units is not None:
            values, ground = site.units.values[tile], np.ones(tile.stop - start, bool)
        else:
            assert site.stack is not None and site.dem is not None
            values, ground = site.stack.run(start, tile.stop), np.isfinite(site.dem.heights.ravel()[tile])
            values = values if ground.all() else values.T[:, ground].T
        if not ground.any():
            return
        outside = np.zeros(len(values), np.uint8)
        for index in used:
            factor, column = samples.factors[index], values[:, index]
            if factor.categories:
                outside += ~np.isin(column, np.unique(samples.values[:, index]))
            elif not factor.circular:
                outside += ~((column >= low[index]) & (column <= high[index]))
        score[tile][ground], beyond[tile][ground] = fitted(values), outside

    each("Mapping", run, range(0, len(score), TILE_CELLS))
    return score, beyond


def _areas_m2(site: Site) -> np.ndarray | None:
    """None if the elements count alike: cells, or the points of a table."""
    return site.units.area_m2 if site.units is not None and site.units.area_m2.all() else None


def _ground(site: Site, cells: int) -> np.ndarray:
    """Every searched unit, or about so many searched cells, evenly spread."""
    if site.units is not None or site.dem is None:
        return np.flatnonzero(site.searched)
    _, spread = lattice_cells(site.dem.grid, int(cells / site.searched.mean()))
    return spread[site.searched[spread]]


def _zones(site: Site, score: np.ndarray, method: str) -> Zones:
    areas = _areas_m2(site)
    searched = histogram(score[site.searched], None if areas is None else areas[site.searched])
    if site.units is None and site.dem is not None:
        searched *= site.dem.grid.cell_m**2
    later = None if site.later is None or not len(site.later) else histogram(score[site.later])
    return Zones(class_breaks(searched, method), searched, histogram(score[site.landslides]), later)


def _class_statistics(site: Site) -> list[tuple[str, str, float, int, float]]:
    """For each class of each factor: its share of the searched ground, its landslides and their ratio."""
    ground, areas = _ground(site, STATISTICS_CELLS), _areas_m2(site)
    everywhere, failed = np.split(site.values_at(np.append(ground, site.landslides)), [len(ground)])
    rows = []
    for factor, values, of_failed in zip(site.samples.factors, everywhere.T, failed.T, strict=True):
        classing = Classing.of(factor, values)
        area = classing.counts(values, None if areas is None else areas[ground])
        for name, share, count in zip(
            classing.names, area / area.sum(), classing.counts(of_failed), strict=True
        ):
            if share:
                rows.append((factor.name, name, float(share), int(count), float(count / len(failed) / share)))
    return rows


def _note_constant_factors(samples: Samples, source: str) -> None:
    useful = varying(samples)
    if not useful:
        raise InputError(f"{source}: no factor varies among the samples")
    if constant := [factor.name for index, factor in enumerate(samples.factors) if index not in useful]:
        emit(Note(f"The same in every sample, and so left out: {', '.join(constant)}"))
