"""Process-wide settings. The `vrd` command applies them; the Python API does not."""

import logging
import os
import warnings


def silence_libraries() -> None:
    """Hide other libraries' messages that name no file, or that repeat an error which vrd reports itself."""
    warnings.filterwarnings("ignore", module=r"PIL\.(TiffImagePlugin|JpegImagePlugin)")
    warnings.filterwarnings("ignore", r"Image size .* exceeds limit", module=r"PIL\.Image")
    for name in ("neo4j", "psycopg", "sqlalchemy.pool"):
        logging.getLogger(name).handlers = [logging.NullHandler()]
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
