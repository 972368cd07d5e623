"""Visual Genome's JSON (Krishna et al. 2017): `scene_graphs.json`, or `relationships.json` with `objects.json`."""

from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from vrd.io.json_stream import open_json
from vrd.scene import SceneGraph, normalize_name, parse_dimension
from vrd.vision.datasets.building import GraphBuilder, SkipInvalidRow, convert_to_xyxy, normalize_id
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.source import Source, SplitGraphs

Record = Mapping[str, Any]


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    sizes = read_image_data(source.files[0].parent, dataset)
    for file in source.files:
        with open_json(file, "Visual Genome JSON") as stream:
            records = _join_objects(stream.iterate_records(), _read_objects(file.with_name("objects.json")))
            for record in tqdm(records, desc=file.name, unit=" images", disable=None, leave=False):
                name = _get_image_name(record)
                yield "train", _parse_graph(GraphBuilder(name, *sizes.get(name, (0, 0))), record, dataset)


def read_image_data(directory: Path, dataset: Dataset) -> dict[str, tuple[int, int]]:
    """Set the photo directories, protocol and aliases of `dataset`. Return the sizes in `image_data.json`, in order."""
    parents = directory, directory / "images"
    dataset.photo_directories = [parent / part for parent in parents for part in ("VG_100K", "VG_100K_2")]
    dataset.protocol, sizes = "visual-genome", {}
    if not (file := directory / "image_data.json").is_file():
        return {}
    with open_json(file, "Visual Genome's list of images") as stream:
        for record in stream.iterate_records():
            name = _get_image_name(record)
            sizes[name] = parse_dimension(record["width"]), parse_dimension(record["height"])
            # pandas writes a missing id as NaN, and then the others as floats.
            ids = (normalize_id(record[key]) for key in ("coco_id", "flickr_id") if record.get(key))
            if external_ids := tuple(key for key in ids if key != "nan"):
                dataset.aliases[name] = external_ids
    return sizes


def _get_image_name(record: Record) -> str:
    # Release 1.0 uses `id` where later releases use `image_id` or `object_id`.
    return f"{int(normalize_id(record['id'] if 'id' in record else record['image_id']))}.jpg"


def _read_objects(file: Path) -> Iterator[tuple[str, Any]]:
    if file.is_file():
        with open_json(file, "Visual Genome's list of objects") as stream:
            yield from ((_get_image_name(record), record["objects"]) for record in stream.iterate_records())


def _join_objects(records: Iterator[Record], object_lists: Iterator[tuple[str, Any]]) -> Iterator[Record]:
    """Add all `objects` to each record: `relationships.json` contains only the objects that are in a relation."""
    # The official files list images in the same order, so this buffer stays small.
    buffered_objects: dict[str, Any] = {}
    for record in records:
        name = _get_image_name(record)
        while "objects" not in record and name not in buffered_objects and (entry := next(object_lists, None)):
            buffered_objects.update([entry])
        yield {"objects": buffered_objects.pop(name, ()), **record}


def _parse_graph(builder: GraphBuilder, record: Record, dataset: Dataset) -> SceneGraph:
    keys: dict[str, Hashable] = {}
    for item in record["objects"]:
        with SkipInvalidRow(dataset, "objects", builder.image):
            key = _add_object(builder, item)
            ids = [*map(normalize_id, item.get("merged_object_ids") or ()), _get_object_id(item)]
            keys |= dict.fromkeys(ids, key)
    for row in record["relationships"]:
        with SkipInvalidRow(dataset, "relations", builder.image):
            subject, target = (
                _add_object(builder, row[role]) if role in row else keys[normalize_id(row[f"{role}_id"])]
                for role in ("subject", "object")
            )
            builder.add_relation(subject, _normalize_name(row["predicate"]), target)
    return builder.build_graph()


def _add_object(builder: GraphBuilder, item: Record) -> Hashable:
    label = _normalize_name(item["name"] if "name" in item else item["names"][0])
    box = convert_to_xyxy(item["x"], item["y"], item["w"], item["h"])
    return builder.add_object(label, box, key=(_get_object_id(item), label, box))


def _get_object_id(item: Record) -> str:
    return normalize_id(item.get("object_id", item.get("id")))


def _normalize_name(text: object) -> str:
    """Validate a name and convert it to lower case: Visual Genome's names are free text, so `ON` equals `on`."""
    return normalize_name("name", text.lower() if isinstance(text, str) else text)
