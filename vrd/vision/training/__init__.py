"""Training a relation model."""
