from backanalysis.cases.synthetic_site import build

__all__ = ["build"]
