"""The embedded graph's tables, from which both its DDL and the types of a query's expressions follow."""

from typing import NamedTuple

# Each node table's columns, with the primary key first.
NODE_TABLES = {
    "VrdWorkspace": {"tool": "STRING", "workspace": "STRING", "stamp": "STRING"},
    "Concept": {"name": "STRING"},
    "Image": {"id": "STRING", "path": "STRING", "width": "INT64", "height": "INT64", "taken": "STRING"},
    "Tag": {"pair": "STRING", "key": "STRING", "value": "STRING"},
    "Object": {
        "row_id": "INT64",
        "label": "STRING",
        **dict.fromkeys(("score", "x1", "y1", "x2", "y2"), "DOUBLE"),
        **dict.fromkeys(("kind", "source"), "STRING"),
    },
}
# What `labels()` returns on Neo4j for each table's nodes.
TABLE_LABELS = {
    "VrdWorkspace": ["VrdWorkspace"],
    **{table: [f"Vrd{table}", table, "Vrd"] for table in ("Concept", "Image", "Tag")},
    "Object": ["Object", "Vrd"],
}
NODE_LABELS = {label for labels in TABLE_LABELS.values() for label in labels}


class RelationshipTable(NamedTuple):
    source: str
    target: str
    columns: dict[str, str]


RELATIONSHIP_TABLES = {
    "HAS_TAG": RelationshipTable("Image", "Tag", {}),
    "HAS_OBJECT": RelationshipTable("Image", "Object", {}),
    "INSTANCE_OF": RelationshipTable("Object", "Concept", {}),
    "RELATION": RelationshipTable(
        "Object", "Object", {"predicate": "STRING", "score": "DOUBLE", "kind": "STRING", "source": "STRING"}
    ),
    "PREDICATE": RelationshipTable(
        "Concept", "Concept", {"name": "STRING", "count": "INT64", "probability": "DOUBLE", "corpus": "STRING"}
    ),
}
TABLE_COLUMNS = NODE_TABLES | {name: table.columns for name, table in RELATIONSHIP_TABLES.items()}

# Keys of the graph's statistics. Each is an upper bound, since deletions do not lower it.
MAX_RELATIONS_PER_IMAGE = "max relations per image"
HAS_SELF_LOOP = "{} has a self-loop"


def build_table_definition(table: str) -> str:
    columns = [f"{name} {column_type}" for name, column_type in TABLE_COLUMNS[table].items()]
    if table in NODE_TABLES:
        return f"CREATE NODE TABLE {table}({', '.join(columns)}, PRIMARY KEY({next(iter(NODE_TABLES[table]))}))"
    source, target, _ = RELATIONSHIP_TABLES[table]
    return f"CREATE REL TABLE {table}({', '.join([f'FROM {source} TO {target}', *columns])})"
