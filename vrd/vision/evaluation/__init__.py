"""Scoring models and predictions on a dataset split."""
