"""Schema 0003 kept each dataset's aliases and class file in `datasets/HASH.json`, under the workspace directory."""

import hashlib
import json
from pathlib import Path

from sqlalchemy import JSON, Connection, column, select, table, update

DATASETS = table("datasets", column("name"), column("aliases", JSON), column("classes"))


def read_alias_files(connection: Connection, home: Path) -> dict[str, dict[str, object]]:
    """The contents of the files in `home`, by dataset name, for the datasets whose `aliases` are null."""
    options_by_name = {}
    for name in connection.scalars(select(DATASETS.c.name).where(DATASETS.c.aliases.is_(None))).all():
        file = home / "datasets" / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.json"
        try:
            content = json.loads(file.read_bytes())
            options_by_name[name] = {"aliases": dict(content["aliases"]), "classes": content["classes"]}
        except OSError, ValueError, KeyError, TypeError:
            continue  # On another machine, or damaged. Opening the dataset reports it.
    return options_by_name


def import_alias_files(connection: Connection, home: Path) -> None:
    for name, values in read_alias_files(connection, home).items():
        connection.execute(update(DATASETS).where(DATASETS.c.name == name).values(values))
