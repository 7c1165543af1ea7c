"""The model behind a campaign: blocks, joints, their stereonet and the displacements."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from backanalysis.campaign.pictures import StoredModel
from backanalysis.campaign.view import Campaign
from backanalysis.report.charts import INK, Layer, Points
from backanalysis.report.model_drawing import (
    Model,
    block_table,
    blocks_figure,
    displacement_figure,
    joint_colour,
    joints_figure,
    overall_face,
)
from backanalysis.report.page import Bullets, Figure, Part
from backanalysis.report.stereonet import great_circle, poles, project, stereonet, wedge_zone
from backanalysis.slope.kinematics import intersection


def model_parts(campaign: Campaign, model: StoredModel | None) -> list[Part]:
    field = campaign.field()
    parts: list[Part] = []
    if model is None:
        parts.append("No geometry is stored with these runs, so the model is not drawn here.")
    else:
        moving = [movement["block"] for movement in (campaign.result or {}).get("moving") or ()]
        parts += [blocks_figure(model, moving), block_table(model)]
        parts += [Bullets(model.notes)] if model.notes else []
        parts.append(joints_figure(model))
        parts.append(_stereonet(model, model.joints))
    if field is not None:
        parts.append(displacement_figure(field, model))
    return parts


def _stereonet(model: Model, joints: Sequence[dict[str, Any]]) -> Figure:
    face = overall_face(model.mesh)
    layers: list[Layer] = wedge_zone(*face, 0, "Leaves the face")
    layers.append(great_circle(*face, name="Face", colour=INK, dashed=True))
    for index, joint in enumerate(joints):
        if joint["dip"] is None:  # It cuts no rock.
            continue
        plane, colour = (joint["dip"], joint["dip_direction"]), joint_colour(index)
        title = f"{joint['name']} {plane[0]:02.0f}/{plane[1]:03.0f}"
        layers += [
            great_circle(*plane, name=title, colour=colour),
            poles(*plane, colour=colour, labels=[title]),
        ]
    if pairs := list(combinations([joint for joint in joints if joint["dip"] is not None], 2)):
        angles = np.array(
            [[joint[key] for joint in pair for key in ("dip", "dip_direction")] for pair in pairs]
        )
        plunge, trend = intersection(*angles.T)
        labels = [
            f"{a['name']} and {b['name']}: plunge {down:.0f}°, trend {towards:03.0f}°"
            for (a, b), down, towards in zip(pairs, plunge, trend, strict=True)
        ]
        layers.append(Points(*project(plunge, trend), "Intersections", INK, "diamond", 8, labels))
    caption = (
        "The joints and their poles (dots), with the mean of the steep ground "
        f"({face[0]:.0f}/{face[1]:03.0f}) as the face. Lower hemisphere, equal area."
    )
    return Figure("stereonet", stereonet(layers), caption)
