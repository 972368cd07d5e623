"""Photos' contents and files, prediction sources, given boxes, datasets' aliases, and sentences that books share."""

from importlib import import_module

import sqlalchemy as sa
from alembic import op

from vrd.store.sql.alias_files import import_alias_files

revision = "0004"
down_revision = "0003"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

OLD_MENTIONS = import_module("vrd.store.migrations.versions.0002_knowledge_base").MENTIONS
MENTIONS = (
    OLD_MENTIONS.replace("d.edition_of IS NULL AS", "d.edition_of IS NULL AND x.document_id IS NULL AS")
    + "LEFT JOIN text_duplicates x ON x.document_id = t.document_id AND x.sentence_number = t.sentence_number"
)
FILL_CONTENTS = "INSERT INTO image_contents (image_id, digest) SELECT id, id FROM images"
# A relative path is the name of an annotation without a file. Of several photos at one path, the latest has the file.
FILL_FILES = r"""
INSERT INTO image_files (path, image_id)
SELECT path, id FROM (
    SELECT path, images.id, row_number() OVER (PARTITION BY path ORDER BY scenes.id DESC) AS recency
    FROM images JOIN scenes ON scenes.image_id = images.id
    WHERE substr(path, 1, 1) IN ('/', '\') OR substr(path, 2, 2) = ':\'
) AS candidates WHERE recency = 1
"""
FILL_SOURCES = """
INSERT INTO prediction_sources (name, model, last_used)
SELECT source, source, max(id) FROM scenes WHERE kind = 'predicted' GROUP BY source
"""
# Schema 0003 did not record which boxes were given. Detected objects score 0.7 or more and rarely all 1, with scores
# rounded to 4 decimals and coordinates to 1.
MARK_GIVEN_BOXES = """
UPDATE scenes SET given_boxes = TRUE WHERE kind = 'predicted' AND id IN (
    SELECT scene_id FROM objects GROUP BY scene_id
    HAVING min(score) NOT BETWEEN 0.7 AND 0.99999
        OR max(abs(score * 10000 - round(score * 10000)) + abs((x1 + y2) * 10 - round((x1 + y2) * 10))) > 0.0001
)
"""


def upgrade() -> None:
    op.create_table(
        "image_contents",
        sa.Column("image_id", TEXT, sa.ForeignKey("images.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("digest", TEXT, nullable=False, index=True),
        sa.Column("perceptual_hash", sa.BigInteger()),
        sa.Column("thumbnail", sa.LargeBinary()),
    )
    op.create_table(
        "image_files",
        sa.Column("path", TEXT, primary_key=True),
        sa.Column("image_id", TEXT, sa.ForeignKey("images.id", ondelete="CASCADE"), nullable=False, index=True),
    )
    op.create_table(
        "prediction_sources",
        sa.Column("name", TEXT, primary_key=True),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("options", TEXT),
        sa.Column("last_used", sa.BigInteger(), nullable=False),
    )
    op.add_column("scenes", sa.Column("given_boxes", sa.Boolean(), nullable=False, server_default=sa.false()))
    for statement in (FILL_CONTENTS, FILL_FILES, FILL_SOURCES, MARK_GIVEN_BOXES):
        op.execute(statement)

    op.add_column("datasets", sa.Column("aliases", sa.JSON()))
    op.add_column("datasets", sa.Column("classes", TEXT))
    if home := op.get_bind().get_execution_options().get("workspace_home"):
        import_alias_files(op.get_bind(), home)

    op.create_table(
        "text_duplicates",
        sa.Column("document_id", ID, primary_key=True),
        sa.Column("sentence_number", sa.Integer(), primary_key=True),
        sa.Column("word_count", sa.Integer(), nullable=False),
    )
    op.execute("DROP VIEW mentions")
    op.execute(MENTIONS)


def downgrade() -> None:
    op.execute("DROP VIEW mentions")
    op.execute(OLD_MENTIONS)
    for table, column in [("datasets", "classes"), ("datasets", "aliases"), ("scenes", "given_boxes")]:
        op.drop_column(table, column)
    for table in ("text_duplicates", "prediction_sources", "image_files", "image_contents"):
        op.drop_table(table)
