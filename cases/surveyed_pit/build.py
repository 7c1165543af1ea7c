"""Generates the synthetic surveys and the fault wireframe of this example."""

from pathlib import Path

import numpy as np
from ezdxf.addons import r12writer

from backanalysis.slope.orientation import upward_normal

# The lowest toe of the north wall, in a UTM-like grid.
TOE = np.array([512_400.0, 7_461_200.0, 310.0])
BENCHES, BENCH_HEIGHT_M, FACE_RUN_M, BERM_M = 5, 15.0, 7.0, 6.5
PIT_RADIUS_M = 600.0
# The two faults meet on the second bench's face, 2 m above its toe.
TIP = np.array([0.0, 14.4, 17.0])
FAULTS = upward_normal([42, 55], [135, 240])


def ground(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A curved, benched wall, whose faces wander as blasted ones do. Coordinates count from the toe."""
    random = np.random.default_rng(1)

    def roughness(wavelength_m: float) -> np.ndarray:
        waves = random.normal(0, 2 * np.pi / wavelength_m, (12, 2))
        phases = random.uniform(0, 2 * np.pi, 12)
        return (
            sum(np.sin(a * x + b * y + phase) for (a, b), phase in zip(waves, phases, strict=True)) / 6**0.5
        )

    into_wall = np.hypot(x, y + PIT_RADIUS_M) - PIT_RADIUS_M + 0.3 * roughness(40) + 0.08 * roughness(6)
    toes = np.arange(BENCHES) * (FACE_RUN_M + BERM_M)
    rise = ((into_wall[..., None] - toes) / FACE_RUN_M).clip(0, 1).sum(axis=-1)
    return BENCH_HEIGHT_M * rise + 0.04 * roughness(4)


def fault_levels(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    return [TIP[2] - (east * (x - TIP[0]) + north * (y - TIP[1])) / up for east, north, up in FAULTS]


def write_dxf(path: Path, grid: np.ndarray) -> None:
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    triangles = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)
    with r12writer(str(path)) as drawing:
        for triangle in (triangles + TOE).round(3).tolist():
            drawing.add_3dface([*triangle, triangle[2]])


def build(folder: Path, columns: int = 401, rows: int = 251) -> None:
    x, y = np.meshgrid(np.linspace(-150, 150, columns), np.linspace(-45, 165, rows), indexing="ij")
    before = ground(x, y)
    write_dxf(folder / "before.dxf", np.dstack([x, y, before]))
    after = np.minimum(before, np.maximum(*fault_levels(x, y)))
    points = np.dstack([x, y, after])[::2, ::2].reshape(-1, 3) + TOE
    np.savetxt(folder / "after.xyz", points, fmt="%.2f")

    x, y = np.meshgrid(np.linspace(-10, 60, 9), np.linspace(10, 90, 9), indexing="ij")
    wobble = np.random.default_rng(2).normal(0, 0.15, x.shape)
    write_dxf(folder / "east_fault.dxf", np.dstack([x, y, fault_levels(x, y)[1] + wobble]))
