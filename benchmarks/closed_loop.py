"""Does calibration improve the map? A synthetic pit whose failures come from finite-element runs.

Every 25 m of wall is a site with two joints of its own, drawn from its domain's sets. The fe solver decides
whether their wedge falls under a planted strength. One failure is back-analysed, the pit is mapped, and the
map is scored on the other sites. The planted strengths are a Latin hypercube over the case's ranges.

Run as `python -m benchmarks.closed_loop [--truths N]`.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from rasterio.transform import Affine
from scipy.stats import qmc, vonmises_fisher

import backanalysis
from backanalysis.case import parse_case
from backanalysis.errors import BackanalysisError
from backanalysis.files.rasters import Grid
from backanalysis.files.tables import write_table
from backanalysis.slope.orientation import dip_and_direction, upward_normal
from backanalysis.solver import Session, Trial, adapter_for
from cases.next_wall.build import write

TOE_RADII_M = (130, 240, 350)
SITE_SPACING_M = 25
CELL_M = 2.0
HALF_WIDTH_M = 430
SCATTER_DEG = 6
# Past these a wedge is a flake that no coarse mesh resolves; its site is left out.
THINNEST_WEDGE_DEG = 1.0
LEAST_STRIKE_DEG = 2.0
MARGINS = (1.0, 1.05, 1.2)
RANGES = {
    "bedding.friction_deg": (14, 38),
    "bedding.cohesion_kpa": (0, 40),
    "faults.friction_deg": (18, 36),
    "faults.cohesion_kpa": (0, 30),
}
# The mean bedding and fault of the pit's two halves, which share their strength.
DOMAINS = {"west": ((42, 140), (66, 30)), "east": ((46, 215), (62, 320))}


@dataclass(frozen=True)
class Site:
    x: float
    y: float
    face: tuple[float, float]
    height_m: float
    joints: tuple[tuple[float, float], ...]

    @property
    def daylight_deg(self) -> float:
        """The angle at which the joints' line of intersection comes out of the face, if it is positive."""
        line = np.cross(*(upward_normal(*joint) for joint in self.joints))
        line *= -np.sign(line[2]) / np.linalg.norm(line)
        return float(np.degrees(np.arcsin(line @ upward_normal(*self.face))))

    @property
    def is_endless(self) -> bool:
        """Whether a joint strikes so nearly with the face that its wedge would be longer than the wall."""
        turns = [abs((direction - self.face[1] + 90) % 180 - 90) for _, direction in self.joints]
        return self.daylight_deg > 0 and min(turns) < LEAST_STRIKE_DEG

    def case(self) -> str:
        text = '[slope]\nface = "{:.2f}/{:.2f}"\n'.format(*self.face)
        text += f'height_m = {self.height_m:.2f}\nheight_datum = "apex"\n'
        text += "[rock]\nunit_weight_kn_m3 = 26\nyoung_modulus_gpa = 8\npoisson_ratio = 0.25\n"
        for name, (dip, direction) in zip(("bedding", "faults"), self.joints, strict=True):
            text += (
                f'[[joints]]\nname = "{name}"\nset = "{name}"\norientation = "{dip:.2f}/{direction:.2f}"\n'
            )
            text += f"[sets.{name}]\nnormal_stiffness_mpa_m = 1000\nstiffness_ratio = 0.1\n"
            text += "".join(
                f"{k} = {list(RANGES[f'{name}.{k}'])}\n" for k in ("friction_deg", "cohesion_kpa")
            )
        text += f'[solver]\nname = "fe"\nmesh_size_m = {self.height_m / 2:.1f}\n'
        return text + '[campaign]\nstrategy = "active"\n'


def wall(tier: int, azimuth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dip and height of one of three ring-shaped walls, which both vary around the pit."""
    return 59 + 11 * np.sin(3 * azimuth + 2 * tier), 30 + 8 * np.sin(2 * azimuth + 2.5 * tier + 1)


def write_pit(path: Path) -> None:
    count = round(2 * HALF_WIDTH_M / CELL_M)
    grid = Grid((count, count), Affine(CELL_M, 0, -HALF_WIDTH_M, 0, -CELL_M, HALF_WIDTH_M))
    x, y = grid.centres(*np.indices(grid.shape))
    heights = np.zeros(grid.shape, np.float32)
    for tier, radius in enumerate(TOE_RADII_M):
        dip, height = wall(tier, np.arctan2(x, y))
        heights += ((np.hypot(x, y) - radius) * np.tan(np.radians(dip))).clip(0, height)
    write(path, heights, grid)


def draw_sites(rng: np.random.Generator) -> Iterator[Site]:
    concentration = 2 / np.radians(SCATTER_DEG) ** 2
    for tier, radius in enumerate(TOE_RADII_M):
        count = 2 * round(np.pi * radius / SITE_SPACING_M)
        for azimuth in (np.arange(count) + 0.5) * 2 * np.pi / count:
            dip, height = map(float, wall(tier, azimuth))
            middle = radius + height / 2 / np.tan(np.radians(dip))
            x, y = middle * np.sin(azimuth), middle * np.cos(azimuth)
            means = DOMAINS["west" if x < 0 else "east"]
            poles = (vonmises_fisher(upward_normal(*mean), concentration).rvs(1, rng)[0] for mean in means)
            joints = tuple(dip_and_direction(pole) for pole in poles)
            yield Site(x, y, (dip, (np.degrees(azimuth) + 180) % 360), height, joints)  # type: ignore[arg-type]


def solve_site(site: Site, truths: list[dict[str, float]]) -> list[float]:
    """`margin` under each planted strength."""
    if site.daylight_deg < THINNEST_WEDGE_DEG or site.is_endless:
        return [np.nan if site.daylight_deg > 0 else 1.0] * len(truths)
    try:
        case = parse_case(site.case(), "site", Path())
        adapter = adapter_for(case)
        with adapter.open(adapter.prepare(case)) as session:
            return [margin(session, case.midpoint() | truth) for truth in truths]
    except BackanalysisError:
        return [np.nan] * len(truths)


def margin(session: Session, parameters: dict[str, float]) -> float:
    """The least of MARGINS that makes the wedge stand: 1 if it does already, NaN if the solver cannot say."""
    for factor in MARGINS:
        stronger = {
            key: np.degrees(np.arctan(factor * np.tan(np.radians(value)))) if "deg" in key else factor * value
            for key, value in parameters.items()
            if key in RANGES
        }
        outcome = session.solve(Trial(parameters | stronger)).outcome
        if outcome == "stable":
            return factor
        if outcome != "collapsed" and factor == 1:
            return np.nan
    return np.inf


def study(failure: Site) -> str:
    text = 'dem = "../pit.tif"\ninventory = { file = "sites.csv", label = "failed" }\n'
    text += f'[screening]\ncase = "case.toml"\ncalibrated_on = [[{failure.x}, {failure.y}]]\n'
    text += '[[screening.scenarios]]\nname = "uncalibrated"\nstrength = "ranges"\n'
    west, east = (
        "".join(
            f'[{table}.sets.{name}]\norientation = "{dip}/{direction:03}"\nscatter_deg = {SCATTER_DEG}\n'
            for name, (dip, direction) in zip(("bedding", "faults"), DOMAINS[side], strict=True)
        )
        for table, side in (("screening", "west"), ("screening.domains", "east"))
    )
    half = [[0, -HALF_WIDTH_M], [HALF_WIDTH_M, -HALF_WIDTH_M], [HALF_WIDTH_M] * 2, [0, HALF_WIDTH_M]]
    return f'{text}{west}[[screening.domains]]\nname = "east"\noutline = {half}\n{east}'


def score(sites: list[Site], margins: np.ndarray, folder: Path) -> list[str]:
    """Back-analyse a failure that came near to standing, since a back-analysis assumes SRF = 1."""
    failed, known = margins > 1, ~np.isnan(margins)
    if not failed.any():
        return ["0 failures, so nothing to back-analyse"]
    chosen = int(np.flatnonzero(failed)[margins[failed].argmin()])
    folder.mkdir()
    rows = [
        (site.x, site.y, int(fell)) for site, fell, kept in zip(sites, failed, known, strict=True) if kept
    ]
    write_table(folder / "sites.csv", ["x", "y", "failed"], rows)
    (folder / "case.toml").write_text(sites[chosen].case(), encoding="utf-8")
    (folder / "study.toml").write_text(study(sites[chosen]), encoding="utf-8")
    metrics = backanalysis.map(folder / "study.toml", out=folder / "map").metrics
    known[chosen] = False
    cells = [f"{failed[known].sum()} of {known.sum()}", f"{1 / margins[chosen]:.2f} to 1"]
    for name in ("map/scenarios/uncalibrated", "map"):
        with rasterio.open(folder / name / "probability_of_failure.tif") as file:
            probability = np.ravel(list(file.sample((site.x, site.y) for site in sites)))
        cells.append(f"{np.mean((probability - failed)[known] ** 2):.4f}")
    if "groups" not in metrics:
        return [*cells, "too few failures to learn from"]
    gain = metrics["gain_from_mechanics"]
    cells += [f"{metrics['groups'][name]['auc']:.3f}" for name in ("terrain", "mechanics", "both")]
    return [*cells, "{:+.3f} ({:+.3f} to {:+.3f})".format(gain["auc"], *gain["interval"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--truths", type=int, default=2, help="how many planted strengths")
    sites = list(draw_sites(np.random.default_rng(1)))
    shares = qmc.LatinHypercube(len(RANGES), rng=1).random(parser.parse_args().truths)
    strengths = qmc.scale(shares, *zip(*RANGES.values(), strict=True)).round(1).tolist()
    truths = [dict(zip(RANGES, row, strict=True)) for row in strengths]
    margins = np.array([solve_site(site, truths) for site in sites])
    wedges = sum(site.daylight_deg > 0 for site in sites)
    print(
        f"Synthetic: {len(sites)} sites, {wedges} wedges, {np.isnan(margins).any(1).sum()} left undecided.\n"
    )
    headers = [
        *(
            "Planted: friction, cohesion of bedding; of faults",
            "Failures scored",
            "SRF of the one back-analysed",
        ),
        *("Brier, ranges", "Brier, calibrated", "AUC, terrain", "AUC, mechanics", "AUC, both", "Gain"),
    ]
    print(f"| {' | '.join(headers)} |\n|{' --- |' * len(headers)}")
    with TemporaryDirectory() as scratch:
        write_pit(Path(scratch, "pit.tif"))
        for number, (truth, own) in enumerate(zip(truths, margins.T, strict=True)):
            planted = "{}, {}; {}, {}".format(*truth.values())
            print(f"| {' | '.join([planted, *score(sites, own, Path(scratch, str(number)))])} |", flush=True)


if __name__ == "__main__":
    main()
