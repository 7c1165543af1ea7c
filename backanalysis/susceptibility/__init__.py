"""Susceptibility maps: factors, units, samples, models, zones and mechanical screening."""
