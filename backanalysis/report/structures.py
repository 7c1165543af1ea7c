"""The page for a mapping sheet: its sets, and the kinematic tests of a face."""

import numpy as np

from backanalysis.report.charts import GREY, INK, PALETTE, PURPLE, RED, Chart, Layer, Points
from backanalysis.report.page import Bullets, Figure, Grid, Page, Part, Section
from backanalysis.report.stereonet import (
    great_circle,
    poles,
    project,
    small_circle,
    stereonet,
    wedge_zone,
    zone,
)
from backanalysis.slope.kinematics import apparent_dip, intersection, wedge_sliding
from backanalysis.slope.structures import Face, Structures, crossings, describe_mode

MAX_DRAWN = 2500
NET = "Lower hemisphere, equal area."
LIMITS = (
    "These tests use orientations alone: no cohesion, water, persistence or position. A share is not a "
    "probability of failure, and the mapping is not corrected for the direction of its traverses."
)


def structures_page(found: Structures, name: str) -> Page:
    rows = [
        [f"Set {number}", each.label, each.count]
        + [round(value, 1) for value in (each.scatter_deg, each.fisher_k, each.confidence_deg)]
        for number, each in enumerate(found.sets, start=1)
    ]
    headers = ["", "Mean (dip/dip direction)", "Planes", "Scatter (°)", "Fisher K", "95% cone of mean (°)"]
    net = stereonet(_set_poles(found) + _mean_planes(found), height=600)
    parts: list[Part] = [Grid(headers, rows)] if rows else []
    parts.append(Figure("stereonet", net, f"Poles by set, and each set's mean plane. {NET}", wide=True))
    sections = [Section("Joint sets", parts)]
    means = ", ".join(each.label for each in found.sets)
    answer = f"Joint sets, largest first: {means}." if means else "No set stands out from random joints."
    allowed = [f"{mode.name} ({mode.percentage})" for mode in found.modes if mode.share]
    if found.face:
        sections.append(Section("Kinematics", _kinematics(found, found.face)))
    if allowed:
        answer += f" On this face the mapped planes allow {', '.join(allowed)}."
    return Page(
        f"Structures in {name}", answer, "caution" if allowed else "plain", found.summary()[0], sections
    )


def _set_poles(found: Structures) -> list[Layer]:
    layers: list[Layer] = []
    planes = found.planes
    drawn = np.random.default_rng(0).permutation(len(planes.dip))[:MAX_DRAWN]
    for number in np.unique(found.membership):
        rows = drawn[found.membership[drawn] == number]
        name, colour = (f"Set {number}", _colour(number)) if number else ("In no set", GREY)
        labels = [
            f"{planes.dip[i]:.0f}/{planes.dip_direction[i]:03.0f}, line {planes.lines[i]}" for i in rows
        ]
        style = {"name": name, "colour": colour, "size": 5, "opacity": 0.65, "labels": labels}
        layers.append(poles(planes.dip[rows], planes.dip_direction[rows], **style))
    return layers


def _mean_planes(found: Structures) -> list[Layer]:
    dips, directions = [each.dip for each in found.sets], [each.dip_direction for each in found.sets]
    labels = [each.label for each in found.sets]
    means = poles(dips, directions, name="Mean pole", colour=INK, symbol="diamond", size=10, labels=labels)
    circles = [
        great_circle(dips[index], directions[index], colour=_colour(index + 1)) for index in range(len(dips))
    ]
    return [*circles, means]


def _colour(number: int) -> str:
    return PALETTE[(number - 1) % len(PALETTE)]


def _kinematics(found: Structures, face: Face) -> list[Part]:
    return [
        f"Face {face.dip:g}/{face.dip_direction:03g}, friction angle {face.friction_deg:g}°, "
        f"lateral limits of {face.lateral_limit_deg:g}° for planar sliding and toppling.",
        Bullets([describe_mode(mode) for mode in found.modes]),
        Figure(
            "planar_and_toppling",
            _pole_tests(found, face),
            f"A pole in a shaded zone allows that mode. {NET}",
        ),
        Figure(
            "wedges",
            _wedge_test(found, face),
            f"Lines shared by pairs of planes (up to {MAX_DRAWN:,}). {NET}",
        ),
        LIMITS,
    ]


def _face_circle(face: Face) -> Layer:
    return great_circle(face.dip, face.dip_direction, name="Face", colour=INK)


def _pole_tests(found: Structures, face: Face) -> Chart:
    trend = face.dip_direction + np.linspace(-1, 1, 41) * face.lateral_limit_deg
    daylight = 90 - apparent_dip(face.dip, face.dip_direction, trend)
    planar = zone(trend + 180, daylight, 90 - face.friction_deg, "Planar sliding")
    toppling = zone(trend, 0, face.dip - face.friction_deg, "Flexural toppling", PURPLE)
    return stereonet([*planar, *toppling, _face_circle(face), *_set_poles(found)])


def _wedge_test(found: Structures, face: Face) -> Chart:
    plunge, trend, _ = crossings(found.planes, MAX_DRAWN)
    slides = wedge_sliding(face.dip, face.dip_direction, plunge, trend, face.friction_deg)
    means = np.array([(each.dip, each.dip_direction) for each in found.sets]).reshape(-1, 2)
    first, second = np.triu_indices(len(means), 1)
    labels = [f"Sets {a + 1} and {b + 1}" for a, b in zip(first, second, strict=True)]
    of_means = project(*intersection(*means[first].T, *means[second].T))
    return stereonet(
        [
            *wedge_zone(face.dip, face.dip_direction, face.friction_deg, "Wedge sliding"),
            _face_circle(face),
            small_circle(face.friction_deg, name="Friction", colour=INK, dashed=True, width=1),
            Points(*project(plunge[~slides], trend[~slides]), colour=GREY, size=3, opacity=0.5),
            Points(*project(plunge[slides], trend[slides]), colour=RED, size=3),
            Points(*of_means, "Set means", INK, "diamond", 10, labels),
        ]
    )
