"""Threads, processes, Ray clusters and conda-forge downloads."""
