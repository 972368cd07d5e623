"""The locations of the workspace, the database servers, the download cache and the bundled model."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from vrd.errors import VrdError

SHIPPED_MODEL_DIRECTORY = Path(__file__).parent / "shipped_model"
HOME_DIRECTORY_NAME = ".vrd"


def find_home() -> Path:
    """The nearest `.vrd` in the current directory or an ancestor; without one, `.vrd` in the current directory."""
    if os.path.lexists(HOME_DIRECTORY_NAME):
        return Path(HOME_DIRECTORY_NAME)
    for directory in Path.cwd().parents:
        if os.path.lexists(home := directory / HOME_DIRECTORY_NAME):
            # Anyone can create /tmp/.vrd, and would receive what is stored from the directories below it.
            if os.name == "posix" and home.lstat().st_uid != os.geteuid():
                raise VrdError(
                    f"the workspace {home} belongs to another account; set VRD_HOME={home} to use it, or run "
                    f"`mkdir {HOME_DIRECTORY_NAME}` to start one here"
                )
            return home
    return Path(HOME_DIRECTORY_NAME)


@dataclass(frozen=True)
class Settings:
    """A workspace's directory and servers. Without URLs, both stores are files in `home`."""

    home: Path = field(default_factory=find_home)
    database_url: str | None = field(default=None, repr=False)
    neo4j_url: str | None = field(default=None, repr=False)
    neo4j_user: str = "neo4j"
    neo4j_password: str | None = field(default=None, repr=False)
    neo4j_database: str | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            # A driver's error message would quote the value, which may be a password.
            if isinstance(value, str) and name != "home" and re.search(r"[\0-\x1f\ud800-\udfff]", value):
                raise VrdError(f"VRD_{name.upper()} contains a line break, a control character or invalid Unicode")

    @classmethod
    def from_environment(cls, variables: Mapping[str, str] = os.environ) -> Settings:
        """Read the `VRD_*` variables; an empty one counts as unset."""
        return cls(
            home=Path(variables.get("VRD_HOME") or find_home()).expanduser(),
            database_url=variables.get("VRD_DATABASE_URL") or None,
            neo4j_url=variables.get("VRD_NEO4J_URL") or None,
            neo4j_user=variables.get("VRD_NEO4J_USER") or cls.neo4j_user,
            neo4j_password=variables.get("VRD_NEO4J_PASSWORD") or None,
            neo4j_database=variables.get("VRD_NEO4J_DATABASE") or None,
        )


def get_cache_directory() -> Path:
    """The user's cache directory, for downloads that all workspaces share."""
    from platformdirs import user_cache_path

    return user_cache_path("vrd", ensure_exists=True)
