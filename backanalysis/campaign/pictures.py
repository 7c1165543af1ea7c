"""The model and a displacement field as stored arrays, so that a report needs none of the case's files."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from backanalysis.campaign.records import to_json
from backanalysis.case import Case
from backanalysis.case.doubts import doubts_at_midpoint
from backanalysis.slope.model import Array, BlockMesh
from backanalysis.solver import DisplacementField

MODEL, FIELD = "model.npz", "field.npz"


@dataclass(frozen=True)
class StoredBlock:
    name: str
    volume_m3: float
    centroid: Array
    supported: bool
    removable: bool


@dataclass(frozen=True)
class StoredModel:
    """Coordinates are metres from `origin`. Each of `joints` has name, set, dip and dip_direction."""

    mesh: BlockMesh
    blocks: tuple[StoredBlock, ...]
    joints: tuple[dict[str, Any], ...]
    origin: Array
    observed_blocks: frozenset[int] | None
    points: dict[str, Array]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def joint_names(self) -> tuple[str, ...]:
        return tuple(joint["name"] for joint in self.joints)


def pack_model(case: Case, solver_warnings: Sequence[str]) -> bytes:
    model = case.model(coarse=True)
    # An outside model brings its own rock and loads.
    doubts = [] if case.is_outside else doubts_at_midpoint(model)
    described = {
        "blocks": [
            {each.name: getattr(block, each.name) for each in fields(StoredBlock)} for block in model.blocks
        ],
        "joints": [
            {"name": name, "set": joint_set, **_mean_orientation(model.mesh, index)}
            for index, (name, joint_set) in enumerate(zip(model.joint_names, model.joint_sets, strict=True))
        ],
        "origin": model.origin,
        "observed_blocks": model.observed_blocks and sorted(model.observed_blocks),
        "points": model.points,
        "notes": list(model.notes),
        "warnings": list(dict.fromkeys([*model.warnings, *solver_warnings, *doubts])),
    }
    return _pack(vars(model.mesh) | {"described": to_json(described)})


def _mean_orientation(mesh: BlockMesh, joint: int) -> dict[str, float | None]:
    corners = mesh.points[mesh.joint_faces[mesh.joint_face_joint == joint]]
    if not len(corners):
        return {"dip": None, "dip_direction": None}
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normal = np.linalg.eigh(normals.T @ normals)[1][:, -1]
    east, north, up = normal * np.copysign(1, normal[2])
    dip, direction = np.degrees([np.arctan2(np.hypot(east, north), up), np.arctan2(east, north)]).round(6)
    return {"dip": dip, "dip_direction": direction % 360}


def unpack_model(content: bytes) -> StoredModel:
    arrays = _unpack(content)
    described = json.loads(arrays.pop("described").item())
    observed = described["observed_blocks"]
    return StoredModel(
        BlockMesh(**arrays),
        tuple(
            StoredBlock(**block | {"centroid": np.array(block["centroid"])}) for block in described["blocks"]
        ),
        tuple(described["joints"]),
        np.array(described["origin"]),
        frozenset(observed) if observed else None,
        {name: np.array(point) for name, point in described["points"].items()},
        tuple(described["notes"]),
        tuple(described["warnings"]),
    )


def pack_field(field: DisplacementField) -> bytes:
    return _pack(vars(field))


def unpack_field(content: bytes) -> DisplacementField:
    arrays = _unpack(content)
    return DisplacementField(is_mechanism=bool(arrays.pop("is_mechanism")), **arrays)


def _pack(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def _unpack(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)
