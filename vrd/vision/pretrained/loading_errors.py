"""Reporting a failure to download or construct a network."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from vrd.errors import VrdError
from vrd.vision.pretrained.downloads import summarize_error


class LoadingError(VrdError):
    """A network could not be loaded. Unlike a per-photo error, it aborts the run."""


@contextmanager
def wrap_loading_errors(role: str, name: str) -> Iterator[None]:
    """Convert any failure to download or construct the network `name` into a one-line `LoadingError`."""
    try:
        yield
    except VrdError:
        raise
    except Exception as error:  # Hub clients, model libraries and file formats each raise their own types.
        cause = summarize_error(error)
        # HF_ENDPOINT may contain credentials.
        raise LoadingError(re.sub(r"://\S+@", "://", f"cannot load the {role} '{name}': {cause}")) from error
