"""Checks of the installation and the workspace. They download nothing, and write only what any query would."""

import platform
import shlex
import shutil
from collections.abc import Callable, Generator, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.requirements import Requirement
from sqlalchemy import except_, func, select, union_all

from vrd.errors import VrdError
from vrd.kb.counts import build_integer_sum
from vrd.settings import SHIPPED_MODEL_DIRECTORY, Settings, get_cache_directory
from vrd.store import Store
from vrd.store.graph.consistency import find_differences
from vrd.store.scenes.source_notices import describe_outdated_sources
from vrd.store.sql.catalog import DatasetEntry, list_datasets, list_models
from vrd.store.sql.text_tables import mentions, triplet_counts

MIN_FREE_BYTES = 1 << 30
CHECK_ERRORS = (VrdError, OSError, ImportError)
TRIPLET_COLUMNS = ("corpus", "subject", "predicate", "object")


class Check(NamedTuple):
    """The result of one check. Only the status `failed` requires action."""

    check: str
    status: Literal["ok", "note", "failed"]
    detail: str


class Note(str):
    """The `detail` of a check whose status is `note`."""


def run_checks(settings: Settings) -> Iterator[Check]:
    """Run every check. A failed check skips only the checks that depend on it."""
    yield from _run_check("versions", _check_versions)
    yield from _run_check("device", _check_device)
    yield from _run_check("workspace", partial(_check_disk_space, settings.home))
    yield from _run_check("downloads", lambda: _check_disk_space(get_cache_directory()))
    yield from _run_check("detector", _check_detector)
    yield from _run_check("model shipped", partial(_check_model, SHIPPED_MODEL_DIRECTORY))
    try:
        with Store(settings) as store:
            yield from _check_stores(store)
    except CHECK_ERRORS as error:
        yield Check("SQL store", "failed", str(error))


def _check_stores(store: Store) -> Iterator[Check]:
    has_sql = yield from _run_check("SQL store", store.describe_sql_engine)
    has_graph = yield from _run_check("graph", store.describe_graph_engine)
    if not (has_sql and store.exists()):
        return
    yield from _run_check("counts equal mentions", partial(_check_triplet_counts, store))
    if has_graph:
        yield from _run_check("graph equals SQL", partial(_check_graph, store))
    yield from (Check("stored graphs", "note", notice) for notice in describe_outdated_sources(store))
    for model in list_models(store):
        yield from _run_check(f"model {model.name}", partial(_check_model, model.directory))
    for dataset in list_datasets(store):
        yield from _run_check(f"dataset {dataset.name}", partial(_check_dataset, dataset))


def _run_check(name: str, check: Callable[[], str]) -> Generator[Check, None, bool]:
    try:
        detail = check()
    except CHECK_ERRORS as error:
        yield Check(name, "failed", str(error))
        return False
    yield Check(name, "note" if isinstance(detail, Note) else "ok", str(detail))
    return True


def _check_versions() -> str:
    requirements = [item for item in map(Requirement, metadata.requires("vrd") or ()) if not item.marker]
    installed = {
        requirement: next((package.version for package in metadata.distributions(name=requirement.name)), "")
        for requirement in requirements
    }
    if unsatisfied := [
        f"{requirement} is needed, and {version or 'none'} is installed"
        for requirement, version in installed.items()
        if not (version and requirement.specifier.contains(version, prereleases=True))
    ]:
        raise VrdError(f"{'; '.join(unsatisfied)}: reinstall vrd")
    return f"vrd {metadata.version('vrd')} on Python {platform.python_version()}, with all {len(installed)} libraries"


def _check_device() -> str:
    import torch

    from vrd.vision.pretrained.device import select_device
    from vrd.vision.pretrained.thread_pool import get_thread_count

    on_gpu = select_device().type == "cuda"
    description = torch.cuda.get_device_name() if on_gpu else f"the CPU, {get_thread_count()} thread(s)"
    return f"PyTorch {torch.__version__} on {description}"


def _check_disk_space(directory: Path) -> str:
    directory = directory.absolute()
    free_bytes = shutil.disk_usage(next(path for path in (directory, *directory.parents) if path.exists())).free
    detail = f"{directory}{'' if directory.exists() else ' (not made yet)'}, with {free_bytes / 1e9:.1f} GB free"
    return Note(detail) if free_bytes < MIN_FREE_BYTES else detail


def _check_detector() -> str:
    from vrd.vision.detection.everyday import BACKBONE
    from vrd.vision.pretrained.owl_vit import get_converted_path
    from vrd.vision.pretrained.thread_pool import has_cuda

    if has_cuda():
        return f"{BACKBONE[0]} on the GPU"
    file = get_converted_path(BACKBONE[1])
    return str(file) if file.exists() else Note("the first `vrd predict` downloads and converts it")


def _check_model(directory: Path) -> str:
    from vrd.vision.model.serialization import check_model

    if not directory.exists():
        return Note(f"no longer at {directory}")
    missing = check_model(directory)
    return Note(f"{directory}; its first use downloads {', '.join(missing)}") if missing else str(directory)


def _check_dataset(dataset: DatasetEntry) -> str:
    if missing_paths := [str(path) for path in (dataset.path, *dataset.photo_folders) if not path.exists()]:
        name, paths = shlex.quote(dataset.name), ", ".join(missing_paths)
        return Note(f"no longer at {paths}; run `vrd data add PATH --name {name}` or `vrd data remove {name}`")
    return str(dataset.path)


def _check_triplet_counts(store: Store) -> str:
    mention_counts = (
        select(*mentions.c[TRIPLET_COLUMNS], build_integer_sum(mentions.c["count"]))
        .where(mentions.c.counted)
        .group_by(*TRIPLET_COLUMNS)
    )
    stored_counts = select(*triplet_counts.c[(*TRIPLET_COLUMNS, "count")])
    unmatched = union_all(
        select(except_(mention_counts, stored_counts).subquery()),
        select(except_(stored_counts, mention_counts).subquery()),
    )
    with store.read() as connection:
        if mismatch := connection.execute(unmatched.limit(1)).first():
            raise VrdError(
                f"the count of {mismatch[:4]} differs from the sum of its mentions; ingest the text into a new store"
            )
        return f"{connection.scalar(select(func.count()).select_from(triplet_counts)):,} triplets"


def _check_graph(store: Store) -> str:
    if mismatches := find_differences(store):
        raise VrdError(f"{'; '.join(mismatches)}: run `vrd graph rebuild`")
    return "every node, edge and property"
