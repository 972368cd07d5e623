"""Datasets, networks, training, metrics and detection. Has no database access."""
