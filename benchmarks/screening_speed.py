"""A synthetic pit with four sets and 1,000 draws: time, memory, and error against direct evaluation.

Run as `python -m benchmarks.screening_speed [CELLS ...]`. Each size runs in a process of its own.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import rasterio

from backanalysis.files.rasters import read_dem
from backanalysis.files.settings import parse_toml, validate
from backanalysis.susceptibility.screening.domains import read_domains
from backanalysis.susceptibility.screening.evaluation import Loads, evaluate
from backanalysis.susceptibility.screening.settings import ScreeningSettings
from backanalysis.susceptibility.screening.walls import measure_walls
from cases.next_wall.build import pit, write

SAMPLED_CELLS = 1000
SETS = {
    "shear": ("18/100", 14, 300),
    "a": ("60/122", 24, 150),
    "b": ("81/173", 26, 100),
    "c": ("55/300", 28, 60),
}
STUDY = 'dem = "pit.tif"\n[screening]\nunit_weight_kn_m3 = 25\nru = {ru}\n' + "".join(
    f'[screening.sets.{name}]\norientation = "{orientation}"\nscatter_deg = 6\n'
    f"persistence_m = {persistence}\nfriction_deg = [{friction}, {friction + 6}]\ncohesion_kpa = [5, 30]\n"
    for name, (orientation, friction, persistence) in SETS.items()
)
WAYS = {
    "command line": ["-m", "backanalysis", "map", "study.toml", "--out", "map"],
    "Python": ["-c", "import backanalysis; backanalysis.map('study.toml', out='map')"],
}


def write_pit(folder: Path, cells: int, ru: float) -> None:
    """One-metre cells; the pit grows with the grid, and its walls cover about half of it."""
    side = round(cells**0.5)
    write(folder / "pit.tif", *pit((side, side), 1.0, side / 6, max(2, side // 75), ramp_every=5))
    (folder / "study.toml").write_text(STUDY.format(ru=ru), encoding="utf-8")


def timed(arguments: list[str], folder: Path) -> tuple[float, float]:
    """Seconds, and the peak memory in GB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"the map failed with exit code {process.returncode}")
    return time.perf_counter() - start, peak / 1e9


def errors(folder: Path) -> tuple[np.ndarray, float]:
    """The map's error in probability on sampled wall cells, and the seconds that all would take directly."""
    table = parse_toml((folder / "study.toml").read_text(encoding="utf-8"), "study")["screening"]
    settings, dem = validate(ScreeningSettings, table, "study"), read_dem(folder / "pit.tif")
    rock = read_domains(settings, None, dem.grid, "study", folder)[0].rock("calibrated")
    terrain = measure_walls(dem.heights, dem.grid.cell_m, settings.walls)
    with rasterio.open(folder / "map" / "probability_of_failure.tif") as file:
        mapped = file.read(1)
    cells = np.random.default_rng(0).choice(np.flatnonzero(mapped > 0), SAMPLED_CELLS, replace=False)
    direct, start = np.zeros(len(cells)), time.perf_counter()
    for walls in terrain.scales:
        on = np.flatnonzero(walls.holds(cells))
        for at, points in ((on, walls.at(cells[on])), *walls.parts_at(cells)):
            direct[at] = np.maximum(direct[at], evaluate(rock, Loads(settings.ru or 0), *points).probability)
    seconds = (time.perf_counter() - start) / len(cells) * np.isfinite(terrain.scales[2].height_m).sum()
    return np.abs(mapped.flat[cells] - direct), seconds


def main(sizes: list[int]) -> None:
    print("| Cells | Water | Through | Seconds | Peak GB | Worst error | Mean error | Faster than direct |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    runs = [
        (sizes[0], 0.0, "Python"),
        *((size, 0.0, "command line") for size in sizes),
        (sizes[0], 0.2, "Python"),
    ]
    for cells, ru, way in runs:
        with TemporaryDirectory() as scratch:
            write_pit(Path(scratch), cells, ru)
            seconds, peak = timed(WAYS[way], Path(scratch))
            error, direct_seconds = errors(Path(scratch))
        figures = f"{seconds:.1f} | {peak:.2f} | {error.max():.3f} | {error.mean():.4f}"
        print(
            f"| {cells:,} | ru = {ru:g} | {way} | {figures} | {direct_seconds / seconds:.0f} x |", flush=True
        )


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [400_000, 4_000_000])
