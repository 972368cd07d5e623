"""The file writers of `vrd export`. Each iterates over its photos once, with bounded memory."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from vrd.errors import VrdError
from vrd.io.csv_output import write_csv
from vrd.io.json_output import format_json
from vrd.scene import SceneGraph
from vrd.store.scenes.writing import StoredPhoto

# Column types by their Arrow names. GraphML uses the same names, except `long` for `int64`.
PHOTO_COLUMNS = {"image_id": "string", "path": "string", "width": "int64", "height": "int64"}
PHOTO_COLUMNS |= {"split": "string", "taken": "string"}
OBJECT_COLUMNS = {"label": "string", **dict.fromkeys(["score", "x1", "y1", "x2", "y2"], "double")}
RELATION_COLUMNS = {"predicate": "string", "score": "double"}
ENDPOINT_COLUMNS = {
    f"{role}_{name}": kind
    for role in ("subject", "object")
    for name, kind in {"index": "int64", **OBJECT_COLUMNS}.items()
}
TABLES = {
    "relations": RELATION_COLUMNS | ENDPOINT_COLUMNS,
    "objects": {"index": "int64", **OBJECT_COLUMNS},
    "photos": {},
}
PARQUET_BATCH_ROWS = 100_000
GRAPHML_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_jsonl(photos: Iterable[StoredPhoto], file: Path) -> None:
    with file.open("w", encoding="utf-8") as lines:
        for photo in photos:
            optional_fields = {"id": photo.id, "split": photo.split, "taken": photo.taken, "metadata": photo.metadata}
            record = photo.graph.to_dict() | {key: value for key, value in optional_fields.items() if value}
            lines.write(format_json(record) + "\n")


def write_coco(photos: Iterable[StoredPhoto], file: Path, source: str) -> None:
    from vrd.vision.datasets import Dataset, coco
    from vrd.vision.datasets.table import GraphTable

    graphs = GraphTable.from_graphs(photo.graph for photo in photos)  # on disk, since each COCO list needs one pass
    dataset = Dataset(source, sorted(graphs.count_labels()), sorted(graphs.count_predicates()), {"stored": graphs})
    coco.write_split(dataset, "stored", file)


def write_table(photos: Iterable[StoredPhoto], file: Path, keys: Sequence[str], table: str, parquet: bool) -> None:
    """Write one row per relation, object or photo. Each row starts with its photo's columns and metadata `keys`."""
    columns = _build_photo_columns(keys) | TABLES[table]
    rows = (
        (*photo_values, *row_values)
        for photo in photos
        for photo_values in [_get_photo_values(photo, keys)]
        for row_values in _build_rows(photo.graph, table)
    )
    if not parquet:
        # Without the byte order mark, Excel would not read it as UTF-8.
        with file.open("w", encoding="utf-8-sig", newline="") as text:
            write_csv(text, list(columns), rows)
        return
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    schema = pyarrow.schema(columns)
    with file.open("wb") as binary, ParquetWriter(binary, schema) as writer:
        for batch in batched(rows, PARQUET_BATCH_ROWS, strict=False):
            writer.write_table(pyarrow.table(list(zip(*batch, strict=True)), schema=schema))


def write_graphml(photos: Iterable[StoredPhoto], file: Path, keys: Sequence[str]) -> None:
    """Images and objects as nodes. `type` is the label or type that each node and edge has in Cypher."""
    from lxml import etree

    image = _build_photo_columns(keys)
    declared = {"node": {"type": "string"} | image | OBJECT_COLUMNS, "edge": {"type": "string"} | RELATION_COLUMNS}
    ids = {(tag, name): f"{tag}{number}" for tag, names in declared.items() for number, name in enumerate(names)}

    def write_element(
        tag: str, attributes: Mapping[str, str], kind: str, names: Iterable[str], values: Sequence[Any]
    ) -> None:
        element = etree.Element(tag, attributes)
        for name, value in [("type", kind), *zip(names, values, strict=True)]:
            if value is not None:
                etree.SubElement(element, "data", key=ids[tag, name]).text = _validate_xml_text(str(value))
        xml.write(element, "\n")

    with file.open("wb") as binary, etree.xmlfile(binary, encoding="utf-8") as xml:
        xml.write_declaration()
        with xml.element("graphml", xmlns=GRAPHML_NAMESPACE):
            for (tag, name), key in ids.items():
                kind = declared[tag][name].replace("int64", "long")
                attributes = {"id": key, "for": tag, "attr.name": _validate_xml_text(name), "attr.type": kind}
                xml.write(etree.Element("key", attributes), "\n")
            with xml.element("graph", edgedefault="directed"):
                for number, photo in enumerate(photos):
                    node, graph = f"i{number}", photo.graph
                    write_element("node", {"id": node}, "Image", image, _get_photo_values(photo, keys))
                    for index, *values in _build_rows(graph, "objects"):
                        write_element("node", {"id": f"{node}o{index}"}, "Object", OBJECT_COLUMNS, values)
                        write_element("edge", {"source": node, "target": f"{node}o{index}"}, "HAS_OBJECT", (), ())
                    for (subject, target), *values in _iterate_relations(graph):
                        endpoints = {"source": f"{node}o{subject}", "target": f"{node}o{target}"}
                        write_element("edge", endpoints, "RELATION", RELATION_COLUMNS, values)


def _validate_xml_text(text: str) -> str:
    if match := INVALID_XML_CHARACTER.search(text):
        context = text[max(match.start() - 40, 0) : match.end() + 40]
        raise VrdError(f"XML cannot represent the control character in {context!r}; choose another --to")
    return text


def _build_photo_columns(keys: Sequence[str]) -> dict[str, str]:
    return PHOTO_COLUMNS | {f"metadata_{key}": "string" for key in keys}


def _get_photo_values(photo: StoredPhoto, keys: Sequence[str]) -> tuple[object, ...]:
    metadata_values = map((photo.metadata or {}).get, keys)
    return photo.id, photo.path, photo.graph.width, photo.graph.height, photo.split, photo.taken, *metadata_values


def _iterate_relations(graph: SceneGraph) -> Iterator[tuple[Any, ...]]:
    return zip(graph.pairs.tolist(), graph.predicates, graph.relation_scores.tolist(), strict=True)


def _build_rows(graph: SceneGraph, table: str) -> Sequence[tuple[Any, ...]]:
    if table == "photos":
        return [()]
    columns = zip(graph.labels, graph.scores.tolist(), graph.boxes.tolist(), strict=True)
    objects = [(index, label, score, *box) for index, (label, score, box) in enumerate(columns)]
    if table == "objects":
        return objects
    return [(predicate, score, *objects[s], *objects[o]) for (s, o), predicate, score in _iterate_relations(graph)]
