"""Experiment files, presets and overrides, resolved into variants and trials."""
