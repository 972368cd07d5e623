"""The options that determine which triplets are extracted from a text."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from vrd.errors import VrdError
from vrd.io.files import compute_file_digest
from vrd.kb.triplets import TextKind
from vrd.language import names

VERSION = 2
"""Increment it with every change to reading or extraction, so that the next ingest replaces the stored documents."""

BUNDLED_MODEL = Path(__file__).parent / "neural" / "extractor.onnx"


class Extractor(StrEnum):
    NEURAL = "neural"
    RULES = "rules"


class KeepMode(StrEnum):
    VISUAL = "visual"
    ALL = "all"


@dataclass(frozen=True)
class ExtractionMethod:
    """Extraction options. `model` is the neural extractor's file; `column` and `kind` override format detection."""

    extractor: Extractor = Extractor.NEURAL
    keep: KeepMode = KeepMode.VISUAL
    model: Path = BUNDLED_MODEL
    column: str | None = None
    kind: TextKind | None = None

    @classmethod
    def from_arguments(
        cls, extractor: str | None, keep: str, model: str | Path | None, column: str | None, kind: str | None
    ) -> Self:
        """Parse and validate the option values of a command or API call."""
        model_path = Path(model or BUNDLED_MODEL).absolute()
        try:
            text_kind = TextKind(kind) if kind else None
            method = cls(Extractor(extractor or cls.extractor), KeepMode(keep), model_path, column, text_kind)
        except ValueError as error:
            raise VrdError(f"{error}; `vrd kb ingest --help` lists the choices") from None
        if model and method.extractor is Extractor.RULES:
            raise VrdError("the rules use no model; omit either --model or --extractor rules")
        return method

    def compute_signature(self) -> str:
        """A string that is equal for methods that extract the same triplets. It is stored with each document."""
        model_digest = f" {compute_file_digest(self.model)[:12]}" if self.extractor is Extractor.NEURAL else ""
        options = "".join(f", {name} {value}" for name in ("keep", "column", "kind") if (value := getattr(self, name)))
        return f"{self.extractor}{model_digest}, version {VERSION}.{names.VERSION}{options}"
