"""Predicting scene graphs from photos."""
