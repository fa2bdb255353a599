"""A trained detector: its bundle, and what it finds in audio."""
