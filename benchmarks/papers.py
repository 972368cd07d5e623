"""The tables of RONNIE and Deep Structural Ranking, as Markdown.

    python -m benchmarks.papers DATA [--table NAME]... [--seeds N] [--vrd-images DIR] [--visual-genome DIR]

DATA holds `vrd/` (with `detections_test.jsonl`), `flickr-relations/`, `captions/` and `gutenberg/`. Text, features and
models go to the workspace (`VRD_HOME`), so a second run does only what is missing.
"""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vrd.cli.table_output import print_markdown
from vrd.kb.counts import list_corpora
from vrd.kb.ingest import ingest_documents
from vrd.services.models import get_features_directory
from vrd.services.training import train_model
from vrd.settings import Settings
from vrd.store import Store
from vrd.vision.datasets import Dataset, Selection, derive_dataset, read_dataset
from vrd.vision.evaluation.comparison import Statistic
from vrd.vision.evaluation.evaluator import Evaluator
from vrd.vision.evaluation.metrics import Task
from vrd.vision.model.recipe import load_recipe, parse_settings
from vrd.vision.model.serialization import load_model

Rows = dict[str, dict[str, Any]]

DSR_CUES: Rows = {
    " ".join(filter(None, [appearance, location, "E" * semantics])): {
        "appearance": appearance,
        "location": location or "none",
        "semantics": semantics,
    }
    for appearance, location, semantics in [
        ("V1", "", False),
        *(("V2", location, semantics) for semantics in (False, True) for location in ("", "S1", "S2")),
    ]
}
DSR_LOSSES: Rows = {
    "ranking, a = 0.5, uniform world": {},
    "CE": {"loss": "CE"},
    "SM": {"loss": "SM"},
    "ranking, a = 0 (no prior)": {"train_prior_weight": 0},
    "ranking, a = 1": {"train_prior_weight": 1},
    "ranking, a = 0.5, text as world": {"prior_source": "kb"},
    "ranking, a = 0, text alone": {"prior_source": "kb", "train_prior_weight": 0},
}
MECHANISMS = ["object_attention", "box_encoding", "pair_geometry", "subject_object_attention"]
RONNIE_MECHANISMS: Rows = {
    name: {"prior_source": "none"} | {key: index < used for index, key in enumerate(MECHANISMS)}
    for used, name in enumerate(["none", *(f"+ {key.replace('_', ' ')}" for key in MECHANISMS)])
}
RONNIE_TEXT: Rows = {
    "no text": {"prior_source": "none"},
    "captions": {"corpora": ["captions"]},
    "books": {"corpora": ["books"]},
}


class Columns(NamedTuple):
    title: str
    evaluator: Evaluator
    metrics: list[str]


class Table(NamedTuple):
    recipe: str
    dataset: Dataset
    settings: dict[str, Any]
    rows: Rows
    columns: list[Columns]


def build_vrd_tables(directory: Path, photos: list[Path]) -> Iterator[tuple[str, Table]]:
    vrd = read_dataset(directory, photo_directories=photos)
    recalls = [f"{group}k=70 R@{top}" for group in ("", "zero-shot ") for top in (50, 100)]
    columns = [
        Columns("predicate", Evaluator(vrd), recalls),
        Columns("relationship", Evaluator(vrd, boxes=directory / "detections_test.jsonl"), recalls),
    ]
    yield "vrd-losses", Table("dsr", vrd, {"pixels": bool(photos)}, DSR_LOSSES, columns)
    if photos:
        yield "vrd-cues", Table("dsr", vrd, {}, DSR_CUES, columns)


def build_flickr_tables(directory: Path) -> Iterator[tuple[str, Table]]:
    flickr = read_dataset(directory)
    accuracy = Columns("", Evaluator(flickr), ["all top-1", "all top-5"])
    yield "flickr-cues", Table("dsr", flickr, {"image_size": 224}, DSR_CUES, [accuracy])
    sgcls = Columns("SGCls", Evaluator(flickr, task=Task.SGCLS), ["R@50", "R@100"])
    yield "flickr-mechanisms", Table("ronnie", flickr, {}, RONNIE_MECHANISMS, [accuracy, sgcls])
    groups = Columns(
        "", Evaluator(flickr), [f"{group} top-{k}" for group in ("all", "seen", "unseen") for k in (5, 10)]
    )
    yield "flickr-text", Table("ronnie", flickr, {"seen_predicates": 50}, RONNIE_TEXT, [groups])


def build_visual_genome_tables(directory: Path) -> Iterator[tuple[str, Table]]:
    dataset = read_dataset(directory)
    vg200 = derive_dataset(dataset, Selection(top=150, clean=True), Selection(top=50, clean=True))
    min100 = derive_dataset(dataset, *[Selection(min_count=100, clean=True)] * 2)
    recalls = ["R@50", "R@100"]
    sgcls = Columns("VG-200 SGCls", Evaluator(vg200, task=Task.SGCLS), recalls)
    columns = [
        Columns("VG-Min100", Evaluator(min100, task=Task.ACCURACY), ["all top-5", "all top-10", "rare top-5"]),
        Columns("VG-Min100 PredCls", Evaluator(min100, task=Task.PREDCLS), recalls),
        Columns("VG-200 PredCls", Evaluator(vg200, task=Task.PREDCLS), recalls),
        sgcls,
    ]
    yield "vg-text", Table("ronnie", vg200, {}, RONNIE_TEXT, columns)
    yield "vg-mechanisms", Table("ronnie", vg200, {}, RONNIE_MECHANISMS, [sgcls])


def train_and_evaluate(store: Store, table: Table, settings: dict[str, Any]) -> list[float]:
    recipe = load_recipe(table.recipe, table.settings | settings)
    model = load_model(train_model(store, table.dataset, recipe)).relation_model
    reports = [
        columns.evaluator.evaluate_model(model, get_features_directory(store), baseline=False).model
        for columns in table.columns
    ]
    return [report[metric] for report, c in zip(reports, table.columns, strict=True) for metric in c.metrics]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", action="append", help="only this table, such as vrd-losses or flickr-text")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every run")
    parser.add_argument("--vrd-images", type=Path, action="append", default=[], help="VRD's photos; repeatable")
    parser.add_argument("--visual-genome", type=Path, help="its JSON files, with VG_100K/ and VG_100K_2/ beside them")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("vrd").setLevel(logging.INFO)

    tables: dict[str, Table] = {}
    if (arguments.data / "vrd").is_dir():
        tables.update(build_vrd_tables(arguments.data / "vrd", arguments.vrd_images))
    if (arguments.data / "flickr-relations").is_dir():
        tables.update(build_flickr_tables(arguments.data / "flickr-relations"))
    if arguments.visual_genome:
        tables.update(build_visual_genome_tables(arguments.visual_genome))
    if not tables or set(arguments.table or ()) - set(tables):
        parser.error(f"with this data the tables are: {', '.join(tables) or 'none'}")
    with Store(Settings.from_environment()) as store:
        for corpus, directory in (("captions", "captions"), ("books", "gutenberg")):
            if corpus not in list_corpora(store):
                ingest_documents(store, arguments.data / directory, corpus)
        for name in arguments.table or tables:
            table, rows = tables[name], []
            for row, settings in table.rows.items():
                overrides = parse_settings(arguments.set) | settings
                runs = [train_and_evaluate(store, table, overrides | {"seed": seed}) for seed in range(arguments.seeds)]
                rows.append([row, *(str(Statistic.from_values(values)) for values in zip(*runs, strict=True))])
            header = [f"{columns.title} {metric}".strip() for columns in table.columns for metric in columns.metrics]
            print_markdown([table.recipe, *header], rows, f"{name}: test split, seeds: {arguments.seeds}")
            print(flush=True)


if __name__ == "__main__":
    main()
