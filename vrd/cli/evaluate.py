"""`vrd eval` and `vrd compare`."""

from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vrd.cli.options import (
    Aliases,
    Boxes,
    Classes,
    Data,
    DetectorName,
    Images,
    Labels,
    MinScore,
    ModelName,
    Predicates,
    Split,
    TaskOption,
)
from vrd.cli.output import Format, FormatOption, print_rows
from vrd.cli.table_output import print_latex, print_markdown
from vrd.errors import VrdError
from vrd.io.list_options import parse_list_option
from vrd.services.stores import open_store
from vrd.services.tasks import Task

if TYPE_CHECKING:
    from vrd.services.evaluation import Report

app = typer.Typer()


@app.command("eval")
def evaluate_model(
    model: ModelName = None,
    data: Data = None,
    split: Split = "test",
    task: TaskOption = None,
    boxes: Boxes = None,
    classes: Classes = None,
    aliases: Aliases = None,
    detector: DetectorName = None,
    labels: Labels = None,
    predicates: Predicates = None,
    min_score: MinScore = None,
    images: Images = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score this JSON Lines file instead of a model.")
    ] = None,
    save_predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the model's predictions.")
    ] = None,
    per_predicate: Annotated[bool, typer.Option("--per-predicate", help="Print a row for each predicate.")] = False,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Score the graphs that `vrd predict` prints, a model under a paper's protocol, or another system's predictions.

    Example: vrd eval --data my-photos --split val --per-predicate
    """
    from vrd.services import evaluation

    if predictions and (model or boxes or classes or detector or labels or predicates or save_predictions):
        raise VrdError(
            "--predictions scores a file; "
            "omit --model, --boxes, --classes, --detector, --labels, --predicates and --save-predictions"
        )
    label_list = parse_list_option(labels) if labels else None
    setup = evaluation.EvaluationSetup(
        data, split, task, boxes, classes, aliases, detector, images or (), label_list, predicates, min_score
    )
    with open_store() as store:
        if predictions:
            report, baseline = evaluation.score_predictions(store, predictions, setup), None
        else:
            report, baseline = evaluation.evaluate_model(
                store, model, setup, baseline=True, predictions_file=save_predictions
            )
    if report.task is Task.GRAPH:
        (_print_graph_predicates if per_predicate else _print_graph_figures)(report, output_format)
    elif per_predicate:
        print_rows(evaluation.PredicateMetric._fields, report.per_predicate, output_format)
    else:
        rows = ((f.metric, f.value, baseline and baseline[f.metric], f.counted, f.protocol) for f in report.figures)
        print_rows(["metric", "model", "count table", "counted", "protocol"], rows, output_format)


def _print_graph_figures(report: Report, output_format: Format) -> None:
    rows = ((figure.metric, figure.value, figure.counted, figure.protocol) for figure in report.figures)
    print_rows(["metric", "model", "counted", "protocol"], rows, output_format)


def _print_graph_predicates(report: Report, output_format: Format) -> None:
    """One row per predicate, with a column per metric."""
    groups = groupby(report.per_predicate, lambda row: (row.predicate, row.relations))
    rows = ([*key, *(row.value for row in group)] for key, group in groups)
    metrics = dict.fromkeys(row.metric for row in report.per_predicate)
    print_rows(["predicate", "relations", *metrics], rows, output_format)


TableFormat = StrEnum("TableFormat", ["markdown", "latex", *Format])  # type: ignore[misc]


@app.command("compare")
def compare_models(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Model directories or names.")],
    data: Data = None,
    split: Split = "test",
    task: TaskOption = None,
    boxes: Boxes = None,
    classes: Classes = None,
    aliases: Aliases = None,
    detector: DetectorName = None,
    labels: Labels = None,
    predicates: Predicates = None,
    min_score: MinScore = None,
    images: Images = None,
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show only this metric; repeatable.")] = None,
    output_format: Annotated[TableFormat, typer.Option("--format", help="The output format.")] = "markdown",  # type: ignore[assignment]
) -> None:
    """Score models on the same images. Prints the mean and standard deviation over seeds.

    Example: vrd compare runs/* --metric F1 --format latex
    """
    from vrd.services import evaluation

    label_list = parse_list_option(labels) if labels else None
    setup = evaluation.EvaluationSetup(
        data, split, task, boxes, classes, aliases, detector, images or (), label_list, predicates, min_score
    )
    with open_store() as store:
        dataset_name, table = evaluation.compare_models(store, models, setup, metric or ())
    caption = f"{dataset_name}, {split}. {table.protocol}"
    if output_format in ("markdown", "latex"):
        rows = [[row.name, str(row.seeds), *map(str, row.figures)] for row in table.rows]
        (print_markdown if output_format == "markdown" else print_latex)(
            ["run", "seeds", *table.metrics], rows, caption
        )
    else:
        columns = [name + suffix for name in table.metrics for suffix in ("", " sd")]
        values = ([row.name, row.seeds, *(v for spread in row.figures for v in spread), caption] for row in table.rows)
        print_rows(["run", "seeds", *columns, "protocol"], values, Format(output_format))
