"""Figures, offline pages and live views."""
