"""gensim, which has no Python 3.14 wheel on PyPI, from conda-forge's build."""

import sys
from functools import cache
from importlib import import_module
from types import ModuleType

from vrd.errors import VrdError
from vrd.runtime import conda

GENSIM_SPEC = f"gensim ==4.4.0 py{sys.version_info.major}{sys.version_info.minor}h*"


@cache
def import_gensim() -> ModuleType:
    """Download the package on first use. Its dependencies (NumPy, SciPy, smart_open) are installed with vrd."""
    prefix = conda.install_packages(GENSIM_SPEC, dependencies=False)
    # The location differs by platform: lib/python3.14/site-packages, or Lib/site-packages on Windows.
    sys.path.extend(map(str, prefix.glob("**/site-packages")))
    try:
        return import_module("gensim")
    except ImportError as error:
        raise VrdError(f"cannot import gensim ({error}); delete {prefix} to download it again") from error
