"""Documents, their sentences and triplets, the counts, and the public views."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

DOCUMENTS = """
CREATE VIEW documents AS
SELECT id, corpus, kind, path, title, author, gutenberg_id, method, sentences, words, triplets,
       edition_of IS NULL AS counted, edition_of
FROM text_documents
"""
MENTIONS = """
CREATE VIEW mentions AS
SELECT d.corpus, t.subject, t.predicate, t.object, s.text AS sentence,
       CASE WHEN t.plain_reversed THEN t.object ELSE t.subject END AS plain_subject,
       t.plain_predicate,
       CASE WHEN t.plain_reversed THEN t.subject ELSE t.object END AS plain_object,
       t.flags = '' AND d.edition_of IS NULL AS counted, t.count, t.flags,
       t.document_id, t.sentence_number, t.triplet_number, s.image, s.flickr_image,
       substr(s.text, t.subject_start + 1, t.subject_end - t.subject_start) AS subject_words,
       t.predicate_words,
       substr(s.text, t.object_start + 1, t.object_end - t.object_start) AS object_words,
       t.subject_start, t.subject_end, t.predicate_start, t.predicate_end, t.object_start, t.object_end
FROM text_triplets t
JOIN text_sentences s ON s.document_id = t.document_id AND s.sentence_number = t.sentence_number
JOIN text_documents d ON d.id = t.document_id
"""


def upgrade() -> None:
    op.create_table(
        "text_documents",
        sa.Column("id", ID, primary_key=True),
        *(sa.Column(name, TEXT, nullable=False) for name in ("corpus", "path", "kind")),
        sa.Column("title", TEXT),
        sa.Column("author", TEXT),
        sa.Column("gutenberg_id", sa.Integer),
        *(sa.Column(name, TEXT, nullable=False) for name in ("digest", "method")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("sentences", "words", "triplets")),
        sa.Column("edition_of", ID),
        sa.Index("ix_text_documents_path", "path", "corpus", unique=True),
    )
    op.create_table(
        "text_fingerprints",
        sa.Column("document_id", ID, primary_key=True),
        sa.Column("hash", sa.BigInteger, primary_key=True, index=True),
    )
    op.create_table(
        "text_sentences",
        sa.Column("document_id", ID, primary_key=True),
        sa.Column("sentence_number", sa.Integer, primary_key=True),
        sa.Column("text", TEXT, nullable=False),
        sa.Column("image", TEXT, index=True),
        sa.Column("flickr_image", TEXT, index=True),
    )
    op.create_table(
        "text_triplets",
        sa.Column("document_id", ID, primary_key=True),
        sa.Column("sentence_number", sa.Integer, primary_key=True),
        sa.Column("triplet_number", sa.Integer, primary_key=True),
        *(sa.Column(name, TEXT, nullable=False) for name in ("subject", "predicate", "object", "plain_predicate")),
        sa.Column("plain_reversed", sa.Boolean, nullable=False),
        sa.Column("count", sa.BigInteger, nullable=False),
        *(sa.Column(name, TEXT, nullable=False) for name in ("flags", "predicate_words")),
        *(
            sa.Column(f"{part}_{edge}", sa.Integer, nullable=False)
            for part in ("subject", "predicate", "object")
            for edge in ("start", "end")
        ),
        sa.Index("ix_text_triplets_pair", "subject", "object", "predicate"),
        sa.Index("ix_text_triplets_object", "object"),
        sa.Index("ix_text_triplets_predicate", "predicate"),
    )
    op.create_table(
        "triplet_counts",
        *(sa.Column(name, TEXT, nullable=False) for name in ("corpus", "subject", "predicate", "object")),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("subject", "object", "corpus", "predicate"),
        sa.Index("ix_triplet_counts_object", "object"),
        sa.Index("ix_triplet_counts_predicate", "predicate"),
    )
    op.execute(DOCUMENTS)
    op.execute(MENTIONS)


def downgrade() -> None:
    op.execute("DROP VIEW mentions")
    op.execute("DROP VIEW documents")
    for name in ("triplet_counts", "text_triplets", "text_sentences", "text_fingerprints", "text_documents"):
        op.drop_table(name)
