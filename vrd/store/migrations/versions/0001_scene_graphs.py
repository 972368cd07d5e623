"""The workspace, its change log, datasets, models and scene graphs."""

from typing import Any
from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    workspace = op.create_table(
        "workspace",
        sa.Column("id", TEXT, primary_key=True),
        *required(TEXT, "graph_stamp"),
        *required(sa.BigInteger(), "next_id"),
    )
    op.bulk_insert(workspace, [{"id": uuid4().hex, "graph_stamp": uuid4().hex, "next_id": 1}])
    op.create_table("changed_pairs", *required(TEXT, "corpus", "subject", "object"))
    op.create_table("changed_images", *required(TEXT, "image_id"))
    op.create_table(
        "datasets",
        sa.Column("name", TEXT, primary_key=True),
        *required(TEXT, "path"),
        *required(sa.JSON(), "photo_folders"),
        *required(sa.BigInteger(), "images", "objects", "relations"),
    )
    op.create_table(
        "models", sa.Column("name", TEXT, primary_key=True), *required(TEXT, "folder", "dataset", "created")
    )
    op.create_table(
        "images",
        sa.Column("id", TEXT, primary_key=True),
        sa.Column("path", TEXT, nullable=False, index=True),
        *required(sa.Integer(), "width", "height"),
    )
    op.create_table(
        "scenes",
        sa.Column("id", ID, primary_key=True, autoincrement=False),
        sa.Column("image_id", TEXT, sa.ForeignKey("images.id"), nullable=False),
        *required(TEXT, "kind", "source"),
        sa.Column("split", TEXT),
        sa.Index("ix_scenes_image", "image_id", "kind", "source"),
    )
    op.create_table(
        "objects",
        sa.Column("id", ID, primary_key=True, autoincrement=False),
        sa.Column("scene_id", ID, sa.ForeignKey("scenes.id", ondelete="CASCADE"), nullable=False, index=True),
        *required(TEXT, "label", "concept"),
        *required(sa.Double(), "score", "x1", "y1", "x2", "y2"),
    )
    op.create_table(
        "relations",
        sa.Column("id", ID, primary_key=True, autoincrement=False),
        sa.Column("scene_id", ID, sa.ForeignKey("scenes.id", ondelete="CASCADE"), nullable=False, index=True),
        *required(ID, "subject_id"),
        *required(TEXT, "predicate"),
        *required(ID, "object_id"),
        *required(sa.Double(), "score"),
    )


def downgrade() -> None:
    for name in ("relations", "objects", "scenes", "images", "models", "datasets"):
        op.drop_table(name)
    for name in ("changed_images", "changed_pairs", "workspace"):
        op.drop_table(name)
