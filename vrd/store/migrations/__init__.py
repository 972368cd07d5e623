"""Alembic migrations. A revision's file is `versions/NNNN_subject.py`, and NNNN is its id."""

from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from vrd.errors import VrdError

if TYPE_CHECKING:
    from alembic.config import Config

DIRECTORY = Path(__file__).parent
# Alembic keeps the running migration in globals.
_upgrade_lock = Lock()


def list_revisions() -> list[str]:
    """Oldest first. Read from the file names, because importing Alembic would double a query's start-up time."""
    return sorted(path.name[:4] for path in DIRECTORY.glob("versions/[0-9]*.py"))


def read_revision(connection: Connection, store_name: str) -> str | None:
    """The store's revision; None for an empty store. Raises for one that this vrd does not know."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    known_revisions = list_revisions()
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision and revision not in known_revisions:
        raise VrdError(
            f"{store_name} was written by a newer vrd or by another program (schema {revision}; this vrd knows up to "
            f"{known_revisions[-1]}): upgrade vrd, or use another database"
        )
    return revision


def build_alembic_config(connection: Connection) -> Config:
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "vrd.store:migrations")
    return config


def upgrade_schema(connection: Connection) -> None:
    """Migrate to the newest revision, in the transaction of `connection`."""
    from alembic import command

    with _upgrade_lock:
        command.upgrade(build_alembic_config(connection), "head")
