"""Creates the configured SQL engine. Drivers are slow to import, so only that engine's is imported."""

import re
from contextlib import suppress
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from vrd.errors import VrdError
from vrd.settings import Settings
from vrd.store.sql.database import Database
from vrd.store.sql.sqlite_database import SqliteDatabase

# A second @, an @ in the options, or an option without ?: the password would be printed as part of the URL.
MALFORMED_URL = re.compile(r"(@|\?.*=).*@|^[^?]*=[^@]*$")


def create_sql_database(settings: Settings) -> Database:
    if not settings.database_url:
        return SqliteDatabase(settings.home.absolute() / "vrd.sqlite", settings)
    with suppress(ArgumentError, ValueError):  # their messages may quote the password
        url = make_url(settings.database_url)
        if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:" and not url.host:
            return SqliteDatabase(Path(url.database).absolute(), settings)
        if url.get_backend_name() in ("postgres", "postgresql") and not MALFORMED_URL.search(settings.database_url):
            from vrd.store.sql.postgresql_database import PostgresqlDatabase

            return PostgresqlDatabase(url, settings)
    raise VrdError(
        "VRD_DATABASE_URL must be postgresql://USER:PASSWORD@HOST:PORT/DATABASE (with @ and ? in the credentials "
        "as %40 and %3F) or sqlite:///FILE"
    )
