"""Which windows train, validate and test in each fold."""
