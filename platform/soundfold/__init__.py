"""Site-blocked nested cross-validation for detectors of whale and bird calls."""
