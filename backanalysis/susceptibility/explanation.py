"""Why the map says what it does."""

from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import Transformer

from backanalysis.errors import InputError
from backanalysis.files.rasters import Grid
from backanalysis.susceptibility.models import Ensemble, out_of_bag_error
from backanalysis.susceptibility.recipe import Fitted
from backanalysis.susceptibility.samples import at_most
from backanalysis.susceptibility.shapley import Explainer
from backanalysis.susceptibility.site import Site
from backanalysis.susceptibility.study import Study

SAMPLES_PER_CLASS = 150
INTERACTING_FACTORS = 5
_WATERFALL_ORDERS = 16


@dataclass(frozen=True)
class Waterfall:
    title: str
    values: np.ndarray
    shap: np.ndarray


@dataclass(frozen=True)
class Explanation:
    """`shap` explains `values`, a balanced draw of the samples.

    `mapped_shap` explains the elements `mapped`: units, or the cells of the coarser grid `lattice`.
    """

    base: float
    values: np.ndarray
    shap: np.ndarray
    interactions: dict[tuple[int, int], np.ndarray]
    waterfalls: list[Waterfall]
    mapped: np.ndarray
    mapped_shap: np.ndarray
    lattice: Grid | None
    tree_importance: dict[str, dict[str, np.ndarray]]
    out_of_bag: dict[str, np.ndarray]

    @property
    def ranking(self) -> list[int]:
        strength = np.abs(self.shap).mean(axis=0)
        return [int(index) for index in np.argsort(-strength, kind="stable") if strength[index] > 0]


def chosen_elements(site: Site, study: Study) -> dict[str, int]:
    """The units and points for which the study asks a waterfall, by title."""
    asked, units, chosen = study.settings.explain, site.units, {}
    for name in asked.units:
        found = np.flatnonzero(units.ids.astype(str) == str(name)) if units else np.empty(0, int)
        if not len(found):
            raise InputError(f"{study.source}: explain.units: there is no unit {name!r}")
        chosen[f"Unit {name}"] = int(found[0])
    for x, y in asked.points:
        east, north = _in_metres(site, x, y)
        if units:
            found = np.flatnonzero(shapely.intersects_xy(units.shapes.values, east, north))
        else:
            assert site.dem is not None
            found = site.dem.grid.cells_at(np.array([east]), np.array([north]))
            found = found[(found >= 0) & np.isfinite(site.dem.heights.ravel()[found])]
        if not len(found):
            raise InputError(f"{study.source}: explain.points: ({x:.10g}, {y:.10g}) is off the mapped ground")
        chosen[f"At ({x:.10g}, {y:.10g})"] = int(found[0])
    return chosen


def _in_metres(site: Site, x: float, y: float) -> tuple[float, float]:
    """From the coordinates of the DEM's or the table's own file."""
    if site.dem:
        own, metric = site.dem.native.crs, site.dem.grid.crs
    else:
        assert site.units is not None
        own, metric = site.units.file_crs, site.units.shapes.crs
    return Transformer.from_crs(own, metric, always_xy=True).transform(x, y) if own else (x, y)


def explain(
    site: Site, fitted: Fitted, score: np.ndarray, chosen: dict[str, int], study: Study
) -> Explanation:
    samples, rng = site.samples[site.samples.scored], np.random.default_rng(study.settings.seed)
    classes = [np.flatnonzero(samples.label == failed) for failed in (True, False)]
    count = min(SAMPLES_PER_CLASS, *map(len, classes))
    values = samples.values[np.concatenate([at_most(rows, count, rng) for rows in classes])]
    explainer = Explainer.of(fitted, fitted.factors, values, study.settings.seed)

    highest = int(np.nanargmax(score))
    x, y = site.xy_at(np.array([highest]))[0]
    place = f"unit {site.units.ids[highest]}" if site.units else f"at ({x:.0f}, {y:.0f})"
    chosen = chosen | {f"The highest score, {place}": highest}
    lattice, mapped = _to_map(site, score, study.settings.explain.map_cells)
    known = np.isfinite(score[mapped])
    picked, on_map = np.split(site.values_at(np.append([*chosen.values()], mapped[known])), [len(chosen)])
    shap, mapped_shap = np.split(
        explainer.values(np.concatenate([values, on_map]), "SHAP values"), [len(values)]
    )
    falls = explainer.values(picked, "Waterfalls", _WATERFALL_ORDERS)
    everywhere = np.full((len(mapped), len(samples.factors)), np.nan, np.float32)
    everywhere[known] = mapped_shap

    strongest = np.argsort(-np.abs(shap).mean(axis=0))[: min(INTERACTING_FACTORS, len(fitted.factors))]
    trees, bags = {}, {}
    for title, member in fitted.members.items():
        if isinstance(learner := member.learner, Ensemble):
            trees[title] = learner.trees.importance(member.prepared.matrix.shape[1])
            if learner.name == "forest":
                bags[title] = out_of_bag_error(
                    learner.estimator, member.prepared.matrix, member.prepared.label
                )
    return Explanation(
        explainer.base,
        values,
        shap,
        explainer.interactions(values, strongest.tolist()),
        [Waterfall(*parts) for parts in zip(chosen, picked, falls, strict=True)],
        mapped,
        everywhere,
        lattice,
        trees,
        bags,
    )


def lattice_cells(grid: Grid, count: int) -> tuple[Grid, np.ndarray]:
    step = grid.step_for(count)
    rows, columns = (np.arange(0, size, step) for size in grid.shape)
    return grid.thinned(step), (rows[:, None] * grid.shape[1] + columns).ravel()


def _to_map(site: Site, score: np.ndarray, count: int) -> tuple[Grid | None, np.ndarray]:
    if site.units is not None:
        return None, np.sort(np.argsort(-score, kind="stable")[:count])
    assert site.dem is not None
    return lattice_cells(site.dem.grid, count)
