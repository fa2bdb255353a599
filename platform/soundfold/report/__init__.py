"""Tables made from a run's results."""
