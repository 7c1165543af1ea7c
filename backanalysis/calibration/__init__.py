"""Solver outcomes in; out, the set of parameters that explains the evidence."""

from backanalysis.calibration.posterior import Posterior, has_posterior, load_posterior

__all__ = ["Posterior", "has_posterior", "load_posterior"]
