"""Losses over labels that are present, absent or unknown."""
