"""Every factor that a study asks for, measured on the DEM's grid."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from backanalysis.events import Note, Progress, emit
from backanalysis.files.rasters import Dem
from backanalysis.susceptibility.factors import MECHANICS, Factor, FactorStack
from backanalysis.susceptibility.layers import build_layer
from backanalysis.susceptibility.study import Study
from backanalysis.susceptibility.terrain import GLOSSARY, Terrain


def build_stack(study: Study, dem: Dem, velocities: dict[str, np.ndarray], scratch: Path) -> FactorStack:
    settings, stack = study.settings, FactorStack(dem.grid, scratch, study.source)
    assert settings.dem is not None
    total, ground = len(settings.dem.factors) + len(settings.layers), np.isfinite(dem.heights)

    def add(factor: Factor, values: np.ndarray) -> None:
        if not factor.circular and (gap := np.isnan(values)[ground].mean()) > 0.05:
            text = f"{factor.name} has no value on {gap:.0%} of the DEM, where its typical value stands in"
            emit(Note(text, warning=True))
        stack.add(factor, values)

    terrain = Terrain(dem.heights, dem.grid.cell_m)
    for name in settings.dem.factors:
        emit(Progress("Factors", len(stack.factors), total, name))
        unit, meaning = GLOSSARY[name]
        factor = Factor(name, circular=name == "aspect", date=settings.dem.date, unit=unit, meaning=meaning)
        add(factor, getattr(terrain, name)())
    for layer in settings.layers:
        emit(Progress("Factors", len(stack.factors), total, layer.name))
        add(*build_layer(layer, study, dem.grid))
    emit(Progress("Factors", total, total))
    for component, values in velocities.items():
        add(Factor(component, date=settings.insar.date if settings.insar else None, unit="mm/yr"), values)
    return stack


def add_mechanics(
    stack: FactorStack, layers: Iterable[tuple[str, np.ndarray]], meanings: dict[str, str]
) -> None:
    for name, values in layers:
        stack.add(Factor(name, group=MECHANICS, meaning=meanings[name]), values)
