"""Photos' capture times and user metadata, and the settings hash of each prediction."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("images", sa.Column("taken", TEXT))
    op.add_column("scenes", sa.Column("settings", TEXT, nullable=False, server_default=""))
    op.create_index("ix_scenes_source", "scenes", ["source", "image_id", "kind"])
    op.create_table(
        "image_metadata",
        sa.Column("image_id", TEXT, sa.ForeignKey("images.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("key", TEXT, primary_key=True),
        sa.Column("value", TEXT, nullable=False),
        sa.Index("ix_image_metadata_value", "key", "value"),
    )


def downgrade() -> None:
    op.drop_table("image_metadata")
    op.drop_index("ix_scenes_source", "scenes")
    op.drop_column("scenes", "settings")
    op.drop_column("images", "taken")
