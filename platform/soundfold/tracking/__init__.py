"""Mirrors a run in MLflow."""
