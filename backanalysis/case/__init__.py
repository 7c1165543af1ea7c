"""The case file: one slope, its joints and its loads, any of whose magnitudes may be a range."""

from backanalysis.case.description import PHYSICS, Case, SolverChoice
from backanalysis.case.parameters import Parameter
from backanalysis.case.reading import load_case, parse_case
from backanalysis.case.slope_model import SlopeModel

__all__ = ["PHYSICS", "Case", "Parameter", "SlopeModel", "SolverChoice", "load_case", "parse_case"]
