"""Adding text, or a model's predictions, to the knowledge base."""

from vrd.bridge.feedback import learn_from_predictions
from vrd.kb.ingest import IngestResult, ingest_documents

__all__ = ["IngestResult", "ingest_documents", "learn_from_predictions"]
