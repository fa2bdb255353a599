"""Runs the feature pass and the trials on Ray."""
