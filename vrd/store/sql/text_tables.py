"""The SQL tables of the knowledge base. Users read them through the views `documents` and `mentions`."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, MetaData, PrimaryKeyConstraint, Table

from vrd.store.sql.schema import ID, TEXT, metadata

PARTS = ("subject", "predicate", "object")
OFFSETS = [f"{part}_{edge}" for part in PARTS for edge in ("start", "end")]

text_documents = Table(
    "text_documents",
    metadata,
    Column("id", ID, primary_key=True),
    Column("corpus", TEXT, nullable=False),
    Column("path", TEXT, nullable=False),
    Column("kind", TEXT, nullable=False),
    Column("title", TEXT),
    Column("author", TEXT),
    Column("gutenberg_id", Integer),
    Column("digest", TEXT, nullable=False),  # of the file's bytes
    Column("method", TEXT, nullable=False),  # the extraction settings
    *(Column(name, BigInteger, nullable=False) for name in ("sentences", "words", "triplets")),
    Column("edition_of", ID),  # the edition that is counted instead of this one
    Index("ix_text_documents_path", "path", "corpus", unique=True),
)

# A sample of each document's sentences, hashed: editions of one book share most of theirs.
text_fingerprints = Table(
    "text_fingerprints",
    metadata,
    Column("document_id", ID, primary_key=True),
    Column("hash", BigInteger, primary_key=True, index=True),
)

text_sentences = Table(
    "text_sentences",
    metadata,
    Column("document_id", ID, primary_key=True),
    Column("sentence_number", Integer, primary_key=True),
    Column("text", TEXT, nullable=False),
    Column("image", TEXT, index=True),
    Column("flickr_image", TEXT, index=True),
)

# Sentences of a book that another book of its corpus also contains. Their triplets add no count.
text_duplicates = Table(
    "text_duplicates",
    metadata,
    Column("document_id", ID, primary_key=True),
    Column("sentence_number", Integer, primary_key=True),
    Column("word_count", Integer, nullable=False),
)

text_triplets = Table(
    "text_triplets",
    metadata,
    Column("document_id", ID, primary_key=True),
    Column("sentence_number", Integer, primary_key=True),
    Column("triplet_number", Integer, primary_key=True),
    *(Column(name, TEXT, nullable=False) for name in ("subject", "predicate", "object", "plain_predicate")),
    Column("plain_reversed", Boolean, nullable=False),
    Column("count", BigInteger, nullable=False),  # 1, unless the input is a triplet table with counts
    Column("flags", TEXT, nullable=False),
    Column("predicate_words", TEXT, nullable=False),
    *(Column(name, Integer, nullable=False) for name in OFFSETS),
    Index("ix_text_triplets_pair", "subject", "object", "predicate"),
    Index("ix_text_triplets_object", "object"),
    Index("ix_text_triplets_predicate", "predicate"),
)

triplet_counts = Table(
    "triplet_counts",
    metadata,
    *(Column(name, TEXT, nullable=False) for name in ("corpus", "subject", "predicate", "object")),
    Column("count", BigInteger, nullable=False),
    PrimaryKeyConstraint("subject", "object", "corpus", "predicate"),
    Index("ix_triplet_counts_object", "object"),
    Index("ix_triplet_counts_predicate", "predicate"),
)

# The public views, defined by the migrations. In `metadata`, Alembic would treat them as tables.
views = MetaData()

documents = Table(
    "documents",
    views,
    Column("id", ID),
    *(Column(name, TEXT) for name in ("corpus", "kind", "path", "title", "author")),
    Column("gutenberg_id", Integer),
    Column("method", TEXT),
    *(Column(name, BigInteger) for name in ("sentences", "words", "triplets")),
    Column("counted", Boolean),
    Column("edition_of", ID),
)

mentions = Table(
    "mentions",
    views,
    *(Column(name, TEXT) for name in ("corpus", *PARTS, "sentence")),
    *(Column(f"plain_{part}", TEXT) for part in PARTS),
    Column("counted", Boolean),
    Column("count", BigInteger),
    Column("flags", TEXT),
    *(Column(name, ID) for name in ("document_id", "sentence_number", "triplet_number")),
    *(Column(name, TEXT) for name in ("image", "flickr_image")),
    *(Column(f"{part}_words", TEXT) for part in PARTS),
    *(Column(name, Integer) for name in OFFSETS),
)
