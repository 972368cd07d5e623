"""The SQL tables for the workspace, its datasets and models, and scene graphs. Alembic alone creates them."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

metadata = MetaData()

# Text that PostgreSQL sorts by code point, as SQLite and both graph engines do.
TEXT = Text().with_variant(Text(collation="C"), "postgresql")
# SQLite uses a primary key as the rowid only if its type is exactly INTEGER.
ID = BigInteger().with_variant(Integer(), "sqlite")

workspace = Table(
    "workspace",
    metadata,
    Column("id", TEXT, primary_key=True),
    # Regenerated at each graph update and copied into the graph. A graph with a different stamp is stale.
    Column("graph_stamp", TEXT, nullable=False),
    # The next id for scenes, objects and relations. Preallocated ids allow foreign keys within one bulk insert.
    Column("next_id", BigInteger, nullable=False),
)

# The change log: rows that are not yet projected into the graph.
changed_pairs = Table(
    "changed_pairs",
    metadata,
    Column("corpus", TEXT, nullable=False),
    Column("subject", TEXT, nullable=False),
    Column("object", TEXT, nullable=False),
)
changed_images = Table("changed_images", metadata, Column("image_id", TEXT, nullable=False))

datasets = Table(
    "datasets",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("path", TEXT, nullable=False),
    Column("photo_folders", JSON, nullable=False),
    Column("images", BigInteger, nullable=False),
    Column("objects", BigInteger, nullable=False),
    Column("relations", BigInteger, nullable=False),
    Column("aliases", JSON),  # null until the file of schema 0003 has been imported
    Column("classes", TEXT),
)

models = Table(
    "models",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("folder", TEXT, nullable=False),
    Column("dataset", TEXT, nullable=False),
    Column("created", TEXT, nullable=False),  # ISO 8601 in UTC, which reads and sorts the same on both engines
)

images = Table(
    "images",
    metadata,
    Column("id", TEXT, primary_key=True),
    Column("path", TEXT, nullable=False, index=True),
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("taken", TEXT),  # ISO 8601, in the camera's local time
)

# A photo's current content. An edit changes it, and keeps `images.id`.
image_contents = Table(
    "image_contents",
    metadata,
    Column("image_id", TEXT, ForeignKey("images.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", TEXT, nullable=False, index=True),
    # Both are null until the photo is predicted.
    Column("perceptual_hash", BigInteger),
    Column("thumbnail", LargeBinary),
)

# Every path at which a photo was last seen, copies and links included.
image_files = Table(
    "image_files",
    metadata,
    Column("path", TEXT, primary_key=True),
    Column("image_id", TEXT, ForeignKey("images.id", ondelete="CASCADE"), nullable=False, index=True),
)

image_metadata = Table(
    "image_metadata",
    metadata,
    Column("image_id", TEXT, ForeignKey("images.id", ondelete="CASCADE"), primary_key=True),
    Column("key", TEXT, primary_key=True),
    Column("value", TEXT, nullable=False),
    Index("ix_image_metadata_value", "key", "value"),
)

# One model with one set of options. `name` is the `source` of its scenes.
prediction_sources = Table(
    "prediction_sources",
    metadata,
    Column("name", TEXT, primary_key=True),
    Column("model", TEXT, nullable=False),
    Column("options", TEXT),  # null for scenes of schema 0003, which did not record them
    Column("last_used", BigInteger, nullable=False),  # the highest is the default source
)

# One scene graph of one photo, from one model or dataset.
scenes = Table(
    "scenes",
    metadata,
    Column("id", ID, primary_key=True, autoincrement=False),
    Column("image_id", TEXT, ForeignKey("images.id"), nullable=False),
    Column("kind", TEXT, nullable=False),
    Column("source", TEXT, nullable=False),
    Column("split", TEXT),
    Column("settings", TEXT, nullable=False, server_default=""),  # a hash of the prediction's other inputs
    Column("given_boxes", Boolean, nullable=False, server_default=false()),
    Index("ix_scenes_image", "image_id", "kind", "source"),
    Index("ix_scenes_source", "source", "image_id", "kind"),
)

objects = Table(
    "objects",
    metadata,
    Column("id", ID, primary_key=True, autoincrement=False),
    Column("scene_id", ID, ForeignKey("scenes.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("label", TEXT, nullable=False),
    Column("concept", TEXT, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("score", "x1", "y1", "x2", "y2")),
)

relations = Table(
    "relations",
    metadata,
    Column("id", ID, primary_key=True, autoincrement=False),
    Column("scene_id", ID, ForeignKey("scenes.id", ondelete="CASCADE"), nullable=False, index=True),
    # Both objects are deleted with the scene, so foreign keys here would only add two indexes.
    Column("subject_id", ID, nullable=False),
    Column("predicate", TEXT, nullable=False),
    Column("object_id", ID, nullable=False),
    Column("score", Double, nullable=False),
)
