"""A prism whose inclined joint may slip only in its middle (Brady et al. 1985), loaded and then unloaded."""

from dataclasses import replace

import numpy as np
import pytest

from backanalysis.slope.model import Conditions, Rock
from solver_adapters.fe.engine import Engine
from solver_adapters.mesh.loads import Loading
from solver_adapters.mesh.quadratic import area_vectors
from tests.fe.boxes import joint, stack

HEIGHT, JOINT_STIFFNESS, FRICTION_DEG, PEAK_KPA = 2.0, 220e6, 16, 1e4
HALF_CRACK = 0.27 * np.cos(np.radians(45))
KN_PER_GN = 1e6


def prism(divisions):
    def tilt(points):
        points[:, 2] += (1 - np.abs(points[:, 2] - 1)) * (points[:, 0] - 0.5)
        return points

    ends = [0, 0.5 - HALF_CRACK, 0.5 + HALF_CRACK, 1]
    xs = np.interp(np.linspace(0, 3, 3 * divisions + 1), range(4), ends)
    zs = 1 + np.linspace(-1, 1, 2 * divisions + 1) * np.abs(np.linspace(-1, 1, 2 * divisions + 1))
    is_crack = lambda centres: np.abs(centres[:, 0] - 0.5) < HALF_CRACK  # noqa: E731
    return stack(xs, [0, 0.5, 1], zs, divisions, tilt, is_crack, rollers=True)


def pressed(stress_kpa):
    springs = {"normal": JOINT_STIFFNESS, "shear": JOINT_STIFFNESS}
    return Conditions(
        (Rock(0, 88.9e6, 0.26),),
        (joint(89, 1e6, **springs), joint(FRICTION_DEG, **springs)),
        np.array([0, 0, -1.0]),
        surcharge_kpa=lambda points: np.full(len(points), stress_kpa),
    )


def stiffnesses_gn_m(divisions, monkeypatch):
    mesh = prism(divisions)
    engine = Engine(mesh, pressed(PEAK_KPA), tolerance=1e-8)
    top = mesh.ground_faces
    areas = area_vectors(mesh.nodes[top[:, :3]])[:, 2]

    def displaced(share):
        displacement = engine.solve(pressed(share * PEAK_KPA), np.inf, False).displacement
        return displacement, -displacement[top[:, 3:], 2].mean(axis=1) @ areas

    def between(high, low):
        return (high - low) * PEAK_KPA / (displaced(high)[1] - displaced(low)[1]) / KN_PER_GN

    loading = between(1, 0.5)

    # Unloading starts from the slip that the peak left in the crack.
    relative = np.diff(displaced(1)[0][mesh.contacts.nodes], axis=1)[:, 0]
    gap = np.einsum("pai,pi->pa", mesh.contacts.frames, relative)
    elastic = (
        -gap[:, :1] * np.tan(np.radians(FRICTION_DEG)) / np.linalg.norm(gap[:, 1:], axis=1, keepdims=True)
    )
    slip = gap * [0, 1, 1] * (1 - elastic).clip(0) * (mesh.contacts.joint == 1)[:, None]
    unslipped = Loading.contact_properties
    monkeypatch.setattr(
        Loading, "contact_properties", lambda *given: replace(unslipped(*given), initial_gap=-slip)
    )
    return loading, between(1, 0.9), between(0.1, 0.05)


def test_the_three_stiffnesses_are_within_three_per_cent_of_the_spring_model(monkeypatch):
    assert stiffnesses_gn_m(4, monkeypatch) == pytest.approx([36.28, 38.89, 34.42], rel=0.03)
