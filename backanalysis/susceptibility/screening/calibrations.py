"""What a finished campaign hands to the map: its sets, their draws, and where its failure lay."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backanalysis.calibration import Posterior, load_posterior
from backanalysis.calibration.posterior import DRAWS_FILE
from backanalysis.campaign.database import STORE_NAME
from backanalysis.campaign.view import Campaign, open_campaign
from backanalysis.case.materials import JointSet
from backanalysis.case.parameters import Parameter
from backanalysis.errors import BackanalysisError, ExitCode, InputError
from backanalysis.files.settings import parse_toml, validate
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.rock import Material

UNIT_WEIGHT = "rock.unit_weight_kn_m3"


class NotEstablished(BackanalysisError):
    """The campaign ended without a strength that explains its failure."""

    exit_code = ExitCode.NOT_ESTABLISHED


@dataclass(frozen=True)
class Calibration:
    """`joints` holds each set's names, dips and directions. `footprint` is the failed rock in plan, if the
    case was placed in the survey's coordinates. `record` identifies the campaign on every map."""

    posterior: Posterior
    sets: dict[str, JointSet]
    joints: dict[str, list[tuple[str, float, float]]]
    case: dict[str, Any]
    footprint: shapely.Geometry | None
    record: dict[str, str]

    @property
    def failures(self) -> int:
        return 1 + len(self.case.get("evidence", {}).get("failures", ()))

    @property
    def has_tension_crack(self) -> bool:
        return any(joint.get("tension_crack") for joint in self.case.get("joints", ()))

    def material(self, name: str) -> Material:
        ranges = {key: value for key, value in self.sets[name] if isinstance(value, Parameter)}
        calibrated = self.posterior.set_draws(name)
        return Material(
            name, self.sets[name], ranges, {k: calibrated[k] for k in ranges if ranges[k].is_ranged}
        )

    def rock(self, key: str) -> Array | None:
        """The draws of a rock property, or its one fixed value."""
        if key in self.posterior.fixed:
            return np.array([self.posterior.fixed[key]])
        return self.posterior.draws.get(key)


def read_calibration(folder: Path) -> Calibration:
    case_file = folder if folder.suffix.lower() == ".toml" else folder / "case.toml"
    if case_file.is_file() and not (folder / STORE_NAME).exists():
        raise InputError(
            f"{folder}: is a case, not a campaign; give the folder that "
            f'`backanalysis run "{case_file}" --out FOLDER` writes'
        )
    campaign = open_campaign(folder)
    _require_calibrated(campaign)
    posterior = load_posterior(folder)
    case = parse_toml(campaign.case_text, campaign.source)
    sets = {
        name: validate(JointSet, table, campaign.source, f"sets.{name}")
        for name, table in case.get("sets", {}).items()
    }
    model = campaign.model()
    joints: dict[str, list[tuple[str, float, float]]] = {name: [] for name in sets}
    for joint in model.joints if model else ():
        if joint["set"] is not None:
            joints[joint["set"]].append((joint["name"], joint["dip"], joint["dip_direction"]))
    footprint = None
    if model and {"surface", "toe"} & set(case["slope"]):
        failed = model.observed_blocks or [at for at, block in enumerate(model.blocks) if block.removable]
        corners = model.mesh.points[model.mesh.tets[np.isin(model.mesh.tet_block, list(failed))]]
        footprint = shapely.multipoints(corners.reshape(-1, 3)[:, :2] + model.origin[:2]).convex_hull
    record = {
        "folder": str(folder.resolve()),
        "case": campaign.source,
        "solver": campaign.solver,
        "draws_sha256": hashlib.sha256((folder / DRAWS_FILE).read_bytes()).hexdigest(),
    }
    return Calibration(posterior, sets, joints, case, footprint, record)


def _require_calibrated(campaign: Campaign) -> None:
    """The store decides: the draws of an earlier answer may lie beside a campaign that has since gone on."""
    state, why = campaign.status["state"], campaign.status["why"]
    if state == "not_established":
        raise NotEstablished(
            f"{campaign.folder}: the calibration was not established, so no map is drawn from it. {why}"
        )
    if state == "swept":
        raise InputError(f"{campaign.folder}: a sweep calibrates nothing; use `backanalysis run`")
    if state != "calibrated":
        raise InputError(f"{campaign.folder}: this campaign has not finished. {why}")
