"""The Panoptic Scene Graph dataset (Yang et al. 2022): its boxes, not its masks."""

from vrd.io.json_stream import open_json
from vrd.io.read_errors import translate_parse_errors
from vrd.vision.datasets.building import GraphBuilder, SkipInvalidRow, index_names, normalize_id
from vrd.vision.datasets.dataset import Dataset
from vrd.vision.datasets.source import Source, SplitGraphs
from vrd.vision.datasets.split_names import require_single_file

FORMAT_DESCRIPTION = "a PSG annotation file"
METADATA_KEYS = ("thing_classes", "stuff_classes", "predicate_classes", "test_image_ids")


def parse_dataset(source: Source, dataset: Dataset) -> SplitGraphs:
    file = require_single_file([file for file in source.files if file.stem.lower() == "psg"] or source.files)
    dataset.protocol, dataset.photo_directories = "visual-genome", [file.parent / "coco", file.parent.parent / "coco"]
    with open_json(file, FORMAT_DESCRIPTION) as stream:
        metadata = {key: list(items) for key, items in stream.iterate_members() if key in METADATA_KEYS}
    with translate_parse_errors(file, FORMAT_DESCRIPTION):
        labels = index_names(metadata["thing_classes"] + metadata.get("stuff_classes", []))
        predicates = index_names(metadata["predicate_classes"])
    dataset.extend_vocabularies(labels.values(), predicates.values())
    test_ids = set(map(normalize_id, metadata.get("test_image_ids", ())))
    with open_json(file, FORMAT_DESCRIPTION) as stream:
        for record in (record for key, items in stream.iterate_members() if key == "data" for record in items):
            builder = GraphBuilder(record["file_name"], record["width"], record["height"])
            for index, item in enumerate(record["annotations"]):
                with SkipInvalidRow(dataset, "objects", builder.image):
                    builder.add_object(labels[normalize_id(item["category_id"])], item["bbox"], key=str(index))
            for row in record["relations"]:
                with SkipInvalidRow(dataset, "relations", builder.image):
                    subject, target, predicate = map(normalize_id, row)
                    builder.add_relation(subject, predicates[predicate], target)
            visual_genome_id = normalize_id(record["image_id"])
            dataset.aliases[builder.image] = (visual_genome_id,)
            yield "test" if visual_genome_id in test_ids else "train", builder.build_graph()
