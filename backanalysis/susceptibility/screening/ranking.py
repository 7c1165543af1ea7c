"""Located blocks ranked by probability and volume."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from backanalysis.files.rasters import Dem
from backanalysis.slope.equilibrium import find_motion
from backanalysis.slope.model import Array
from backanalysis.slope.orientation import line_direction
from backanalysis.slope.strength import PerFace
from backanalysis.susceptibility.screening.domains import Domain
from backanalysis.susceptibility.screening.evaluation import Loads
from backanalysis.susceptibility.screening.faults import Fault, fault_groups
from backanalysis.susceptibility.screening.located import Piece, find_pieces
from backanalysis.susceptibility.screening.rock import model_errors
from backanalysis.susceptibility.screening.settings import StrengthChoice

# Finite elements and limit equilibrium disagree if they differ by more than this share.
AGREEMENT = 0.05


@dataclass(frozen=True)
class LocatedBlock:
    """`factor` is that of the median `draw`, without model error; the block's case holds that draw."""

    piece: Piece
    domain: Domain
    probability: float
    factor: float
    low: float
    draw: int
    slides_on: tuple[str, ...]
    name: str = ""
    case: Path | None = None
    srf: float | None = None
    finding: str = ""

    @property
    def disagrees(self) -> bool:
        return self.srf is not None and abs(self.srf - self.factor) > AGREEMENT * self.factor


def rank_blocks(
    dem: Dem,
    faults: Sequence[Fault],
    domains: Sequence[Domain],
    owners: Array,
    loads: Loads,
    choice: StrengthChoice,
) -> tuple[list[LocatedBlock], int]:
    """The blocks that their load would move, worst first, and how many more have no strength to judge by."""
    blocks, unjudged = [], 0
    for piece in find_pieces(dem, faults, fault_groups(faults)):
        owner = int(owners.flat[dem.grid.cells_at(*piece.inside[:2])])
        if owner < 0 or any(fault.set not in domains[owner].materials for fault in piece.faults):
            unjudged += 1
        elif block := _judged(piece, domains[owner], loads, choice):
            blocks.append(block)
    blocks.sort(key=lambda block: (-block.probability * block.piece.volume_m3, block.low))
    return [replace(block, name=f"block-{rank:02d}") for rank, block in enumerate(blocks, start=1)], unjudged


def _judged(piece: Piece, domain: Domain, loads: Loads, choice: StrengthChoice) -> LocatedBlock | None:
    weights, draws = domain.unit_weight_kn_m3, len(domain.unit_weight_kn_m3)
    acceleration = loads.coefficient_g * line_direction(piece.facing_deg, 0) - [0, 0, 1]
    load = piece.volume_m3 * acceleration + loads.ru * (piece.areas_m2 * piece.depths_m) @ piece.inward
    motion = find_motion(piece.inward, piece.areas_m2, weights[:, None] * load)
    if not motion.driving_kn[0]:
        return None
    laws = [domain.materials[fault.set].strength(choice, draws, domain.seed) for fault in piece.faults]
    factors = motion.factor(PerFace(laws, np.arange(len(laws))))
    uncertain = factors * model_errors(domain.model_error, draws, domain.seed)
    draw = int(np.argsort(factors)[draws // 2])
    contacts = tuple(
        fault.name for fault, touches in zip(piece.faults, motion.contact[0], strict=True) if touches
    )
    low = float(np.quantile(uncertain, 0.05))
    return LocatedBlock(
        piece, domain, float((uncertain < 1).mean()), float(factors[draw]), low, draw, contacts
    )
