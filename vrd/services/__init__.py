"""The application layer: one function for each use case, shared by the CLI, the explorer and the Python API.

A module's `__all__` lists what it re-exports from the lower layers, which front ends may not import.
"""
