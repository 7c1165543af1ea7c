"""Estimators, cross-validation and importance, shared by campaigns and maps."""
