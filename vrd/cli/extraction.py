"""The `vrd kb` commands that read text: `ingest`, `extract` and `train-extractor`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from vrd.cli.options import RayAddress
from vrd.cli.output import Format, FormatOption, print_rows
from vrd.services.extraction import (
    EPOCHS,
    TEXT_SHARE,
    ExtractionMethod,
    Extractor,
    KeepMode,
    Mention,
    extract_triplets,
    train_extractor,
)
from vrd.services.stores import open_store

log = logging.getLogger(__name__)

app = typer.Typer()

Paths = Annotated[list[Path], typer.Argument(help="Files, directories or archives; - is standard input.")]
ExtractorOption = Annotated[Extractor, typer.Option(help="The neural extractor, or rules over spaCy's parser.")]
KeepOption = Annotated[KeepMode, typer.Option(help="Keep only visual triplets, or all triplets with their flags.")]
ColumnOption = Annotated[str | None, typer.Option(help="Name or number of the caption column.")]
KindOption = Annotated[Literal["books", "captions"] | None, typer.Option(help="Kind of plain text, if ambiguous.")]
ModelOption = Annotated[Path | None, typer.Option(help="An extractor file from `vrd kb train-extractor`.")]
WorkersOption = Annotated[int | None, typer.Option(min=1, help="Number of processes. [default: one per core]")]


@app.command("ingest")
def ingest_text(
    paths: Paths,
    corpus: Annotated[
        str | None, typer.Option(help="Corpus to add to. [default: books, captions or triplets, by file]")
    ] = None,
    extractor: ExtractorOption = ExtractionMethod.extractor,
    keep: KeepOption = ExtractionMethod.keep,
    column: ColumnOption = None,
    kind: KindOption = None,
    model: ModelOption = None,
    workers: WorkersOption = None,
    ray: RayAddress = None,
) -> None:
    """Add books, captions or triplet tables. Unchanged files are skipped.

    \b
    vrd kb ingest gutenberg/ captions_val2017.json
    vrd kb ingest reports.csv --column summary --corpus site
    """
    from vrd.services.ingestion import ingest_documents

    with open_store() as store:
        ingest_documents(
            store,
            paths,
            corpus,
            extractor=extractor,
            keep=keep,
            column=column,
            kind=kind,
            model=model,
            workers=workers,
            ray=ray,
        )


@app.command("extract")
def print_triplets(
    paths: Paths,
    extractor: ExtractorOption = ExtractionMethod.extractor,
    keep: KeepOption = ExtractionMethod.keep,
    column: ColumnOption = None,
    kind: KindOption = None,
    model: ModelOption = None,
    workers: WorkersOption = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Print the triplets in text, normalized and as written. Stores nothing.

    \b
    echo "Two men are sitting on a wooden bench." | vrd kb extract - --format jsonl
    """
    mentions = extract_triplets(
        paths, extractor=extractor, keep=keep, column=column, kind=kind, model=model, workers=workers
    )
    columns = Mention._fields if keep is KeepMode.ALL else Mention._fields[: Mention._fields.index("flags")]
    print_rows(columns, (mention[: len(columns)] for mention in mentions), output_format)


@app.command("train-extractor")
def train_neural_extractor(
    factual: Annotated[Path, typer.Argument(help="Captions with scene graphs, in FACTUAL's CSV layout.")],
    out: Annotated[Path, typer.Option(help="The extractor file to write, for --model.")],
    texts: Annotated[list[Path] | None, typer.Argument(help="Books and captions for the rules to label.")] = None,
    epochs: Annotated[int, typer.Option(min=1, help="Number of passes over FACTUAL.")] = EPOCHS,
    share: Annotated[
        float, typer.Option(min=0, max=1, help="Fraction of the rule-labelled examples used per epoch.")
    ] = TEXT_SHARE,
    base: Annotated[Path | None, typer.Option("--from", help="An extractor file to fine-tune.")] = None,
    seed: Annotated[int, typer.Option(help="Random seed.")] = 0,
) -> None:
    """Train a neural extractor like the shipped one.

    \b
    vrd kb train-extractor factual/train.csv captions/ gutenberg/ --out extractor.onnx
    """
    train_extractor(factual, texts or (), out, epochs=epochs, share=share, base=base, seed=seed)
    log.info("Wrote %s", out)
