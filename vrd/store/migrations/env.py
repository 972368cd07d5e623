"""Alembic's entry point. It uses vrd's connection or, under the `alembic` command, the `VRD_*` settings."""

from contextlib import closing

from alembic import context
from sqlalchemy import Connection

from vrd.settings import Settings
from vrd.store.sql import text_tables  # noqa: F401  (adds its tables to metadata)
from vrd.store.sql.engines import create_sql_database
from vrd.store.sql.schema import metadata


def run_migrations(connection: Connection) -> None:
    context.configure(connection, target_metadata=metadata, transactional_ddl=True, render_as_batch=True)
    with context.begin_transaction():
        context.run_migrations()


if provided_connection := context.config.attributes.get("connection"):
    run_migrations(provided_connection)
else:
    with closing(create_sql_database(Settings.from_environment())) as database:
        database.reject_if_emptied()
        with database.begin_migration() as new_connection:
            run_migrations(new_connection)
