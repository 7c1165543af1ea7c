"""Mechanical screening: calibrated joint strength carried over every wall of a pit."""

from backanalysis.susceptibility.screening.pipeline import check_size, screen
from backanalysis.susceptibility.screening.results import Screening

__all__ = ["Screening", "check_size", "screen"]
