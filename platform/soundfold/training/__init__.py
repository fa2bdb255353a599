"""One trial: fit, predict and time a model."""
