"""The exceptions for errors that a user can correct."""

from importlib.util import find_spec


class VrdError(Exception):
    """Invalid input or configuration. The message is one line that names the cause and, if known, the fix."""


class EngineError(VrdError):
    """A database or graph engine has failed, or cannot be reached."""


def require_library(name: str, purpose: str) -> None:
    """Raise `VrdError` if the optional dependency `name`, which `purpose` needs, is not installed."""
    if not find_spec(name):
        raise VrdError(f"{purpose} needs {name}: pip install {name}")
