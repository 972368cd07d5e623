"""Measurements of vrd: `python -m benchmarks DATA` for speed, and a module for each kind of accuracy."""
