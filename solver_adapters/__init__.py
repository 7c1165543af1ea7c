"""Solvers behind the contract in `backanalysis.solver`, found through entry points."""
