"""`vrd kb`, and its commands that operate on stored triplets."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from vrd.cli import extraction
from vrd.cli.options import Corpora, Replace
from vrd.cli.output import Format, FormatOption, print_rows
from vrd.errors import VrdError
from vrd.services.stores import open_store

log = logging.getLogger(__name__)

app = typer.Typer(help="Build and query the knowledge base of triplets.", no_args_is_help=True)
store_commands = typer.Typer()
app.add_typer(extraction.app)
app.add_typer(store_commands)


@store_commands.command("lookup")
def print_matching_triplets(
    words: Annotated[list[str] | None, typer.Argument(metavar="[SUBJECT [OBJECT]]", show_default=False)] = None,
    subject: Annotated[str | None, typer.Option("--subject", "-s", help="Only this subject.")] = None,
    predicate: Annotated[str | None, typer.Option("--predicate", "-p", help="Only this predicate.")] = None,
    target: Annotated[str | None, typer.Option("--object", "-o", help="Only this object.")] = None,
    corpus: Corpora = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="Maximum rows per corpus.")] = 10,
    examples: Annotated[int, typer.Option(min=0, max=1000, help="Example sentences per row.")] = 1,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Show P(predicate | subject, object) in each corpus. Give any of the three.

    \b
    vrd kb lookup man horse
    vrd kb lookup --predicate "sitting on" --object bench
    """
    from vrd.services.knowledge_base import LookupEntry, look_up_triplets

    positional = list(words or ())
    subject, target = (given or (positional.pop(0) if positional else None) for given in (subject, target))
    if positional:
        raise VrdError('lookup takes a subject and an object: quote "traffic light", and use --predicate for a verb')
    with open_store() as store:
        entries = look_up_triplets(store, subject, target, predicate, corpus, limit, examples)
    if not entries:
        log.info("Nothing found; `vrd kb stats` shows what has been ingested")
    if output_format in (Format.TABLE, Format.CSV):
        print_rows(LookupEntry._fields, ((*entry[:-1], " | ".join(entry.examples)) for entry in entries), output_format)
    else:
        print_rows(LookupEntry._fields, entries, output_format)


@store_commands.command("stats")
def print_statistics(output_format: FormatOption = Format.TABLE) -> None:
    """Show the size of each corpus.

    \b
    vrd kb stats --format json
    """
    from vrd.services.knowledge_base import CorpusSize, compute_corpus_sizes

    with open_store() as store:
        sizes = compute_corpus_sizes(store)
    if not sizes:
        log.info("The knowledge base of %s is empty; fill it with `vrd kb ingest PATH`", store.settings.home.absolute())
    print_rows(CorpusSize._fields, sizes, output_format)


@store_commands.command("remove")
def remove_text(
    documents: Annotated[list[str] | None, typer.Argument(help="Paths, directories or ids of documents.")] = None,
    corpus: Annotated[str | None, typer.Option(help="Only from this corpus; without DOCUMENTS, all of it.")] = None,
) -> None:
    """Remove documents or a corpus, with their triplets.

    \b
    vrd kb remove gutenberg/pg2701.txt
    vrd kb remove --corpus captions
    """
    from vrd.services.knowledge_base import remove_documents

    with open_store() as store:
        log.info("Documents removed: %d", remove_documents(store, documents or (), corpus))


@store_commands.command("export")
def export_to_file(
    file: Annotated[Path, typer.Argument(help="The output file, ending in .csv or .parquet.")],
    table: Annotated[
        Literal["triplet_counts", "mentions", "documents"], typer.Option(help="The table to export.")
    ] = "triplet_counts",
    corpus: Corpora = None,
    replace: Replace = False,
) -> None:
    """Export counts, mentions or documents. Writes CSV or Parquet.

    \b
    vrd kb export counts.csv
    vrd kb export mentions.parquet --table mentions --corpus books
    """
    from vrd.services.knowledge_base import export_table

    with open_store() as store:
        export_table(store, table, file, corpus, replace=replace)
    log.info("Wrote %s to %s", table, file)


@store_commands.command("embed")
def embed_corpora(
    file: Annotated[Path | None, typer.Argument(help="A .bin or .txt file. [default: in the workspace]")] = None,
    corpus: Corpora = None,
    width: Annotated[int, typer.Option(min=1, max=4096, help="Vector dimension.")] = 300,
    epochs: Annotated[int, typer.Option(min=1, help="Number of passes over the text.")] = 5,
    min_count: Annotated[int, typer.Option(min=1, help="Minimum word frequency.")] = 5,
) -> None:
    """Train word2vec on the ingested text. Prints the file's path.

    Captions of the val and test images of the workspace's datasets are excluded.

    Example: vrd kb embed words.bin && vrd train --set vectors=words.bin
    """
    from vrd.services.held_out import embed_text

    with open_store() as store:
        print(embed_text(store, file, corpus, width=width, epochs=epochs, min_count=min_count))


@store_commands.command("learn")
def add_predictions(
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model whose predictions to add. [default: the last to predict]"),
    ] = None,
    corpus: Annotated[str, typer.Option(metavar="NAME", help="Corpus to add to.")] = "predictions",
    min_score: Annotated[float, typer.Option(min=0, max=1, help="Minimum relation score.")] = 0.8,
) -> None:
    """Add confident predictions as a corpus. Only unannotated photos count.

    Example: vrd kb learn, undone by vrd kb remove --corpus predictions
    """
    from vrd.services.ingestion import learn_from_predictions

    with open_store() as store:
        learn_from_predictions(store, model, corpus, min_score)
