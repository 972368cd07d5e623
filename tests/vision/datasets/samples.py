"""One scene in every layout: a man who is on and rides a horse, in a photo of 512 x 256 pixels."""

import json

import h5py
import numpy as np
from PIL import Image

from vrd.scene import SceneGraph

MAN, HORSE = [64, 32, 192, 128], [128, 64, 384, 256]
VG_MAN = {"object_id": 5, "name": "Man", "x": 64, "y": 32, "w": 128, "h": 96}
VG_HORSE = {"object_id": 6, "names": ["horse"], "x": 128, "y": 64, "w": 256, "h": 192, "merged_object_ids": [60]}
IMAGE_DATA = [{"image_id": 7, "width": 512, "height": 256, "coco_id": 42, "flickr_id": None}]


def build_scene(image="7.jpg", labels=("man", "horse"), predicates=("on", "ride")):
    return SceneGraph(image, 512, 256, labels, [MAN, HORSE], pairs=[(0, 1)] * len(predicates), predicates=predicates)


def save_file(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(data if isinstance(data, str) else json.dumps(data), encoding="utf-8")
    return path


def save_photo(path, size=(512, 256), color="red", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, color).save(path, **options)
    return path


def save_graphs(path, graphs):
    return save_file(path, "".join(json.dumps(graph.to_dict()) + "\n" for graph in graphs))


def build_coco_data():
    return {
        "images": [{"id": 3, "file_name": "7.jpg", "width": 512, "height": 256}],
        "categories": [{"id": 9, "name": "man"}, {"id": 0, "name": "horse"}],
        "rel_categories": [{"id": 1, "name": "on"}, {"id": 2, "name": "ride"}],
        "annotations": [
            {"id": 11, "image_id": 3, "category_id": 9, "bbox": [64, 32, 128, 96]},
            {"id": 10, "image_id": "3", "category_id": 0, "bbox": [128, 64, 256, 192]},
        ],
        "rel_annotations": [{"image_id": 3, "subject_id": 11, "predicate_id": n, "object_id": 10} for n in (1, 2)],
    }


def write_coco(directory):
    save_file(directory / "annotations" / "instances_train2017.json", build_coco_data())


def write_jsonl(directory):
    save_graphs(directory / "mine.jsonl", [build_scene()])


def write_stanford_vrd(directory, predicates=(0, 1)):
    objects = {
        "subject": {"category": 1, "bbox": [33, 128, 65, 192]},
        "object": {"category": 0, "bbox": [65, 256, 129, 384]},
    }
    save_file(
        directory / "json_dataset" / "annotations_train.json",
        {"7.jpg": [{"predicate": n, **objects} for n in predicates]},
    )
    save_file(directory / "json_dataset" / "objects.json", ["horse", "man"])
    save_file(directory / "json_dataset" / "predicates.json", ["on", "ride"])
    save_photo(directory / "sg_dataset" / "sg_train_images" / "7.gif")


def write_vg_relationships(directory):
    rows = [{"predicate": name, "subject": VG_MAN, "object": VG_HORSE} for name in ("ON", "ride ")]
    save_file(directory / "relationships.json", "\ufeff\n" + json.dumps([{"relationships": rows, "image_id": 7}]))
    save_file(directory / "image_data.json", IMAGE_DATA)


def write_vg_scene_graphs(directory):
    rows = [{"predicate": name, "subject_id": 5, "object_id": key} for name, key in (("ON", 6), ("ride", 60))]
    save_file(directory / "scene_graphs.json", [{"image_id": 7, "objects": [VG_MAN, VG_HORSE], "relationships": rows}])
    save_file(directory / "image_data.json", IMAGE_DATA)


def write_vg_sgg(directory, image_count=1):
    """The first row has no relations, and `image_data.json` lists a corrupt photo that has no row."""
    with h5py.File(directory / "VG-SGG.h5", "w") as file:
        file["split"] = np.zeros(image_count + 1, dtype=int)
        for key, first, others in (("first_box", 0, 1), ("last_box", 0, 2), ("first_rel", -1, 0), ("last_rel", -1, 1)):
            file[f"img_to_{key}"] = [first] + [others] * image_count
        file["boxes_1024"] = [[5, 5, 2, 2], [256, 160, 256, 192], [512, 320, 512, 384]]
        file["labels"], file["predicates"], file["relationships"] = [[1], [2], [1]], [[1], [2]], [[1, 2], [1, 2]]
    names = {"idx_to_label": {"2": "man", "1": "horse"}, "idx_to_predicate": {"1": "on", "2": "ride"}}
    save_file(directory / "VG-SGG-dicts.json", names)
    image_ids = [1, 1592, 7, *range(10_001, 10_000 + image_count)]
    save_file(directory / "image_data.json", [IMAGE_DATA[0] | {"image_id": image_id} for image_id in image_ids])


def write_gqa(directory):
    man = VG_MAN | {"name": "man", "relations": [{"name": name, "object": "6"} for name in ("on", "ride")]}
    objects = {"5": man, "6": VG_HORSE | {"name": "horse", "relations": []}}
    save_file(directory / "train_sceneGraphs.json", {"7": {"width": 512, "height": 256, "objects": objects}})


def write_psg(directory, test_image_ids=()):
    objects = [{"bbox": MAN, "category_id": 0}, {"bbox": HORSE, "category_id": 1}]
    image = {"file_name": "7.jpg", "image_id": "99", "width": 512, "height": 256, "annotations": objects}
    names = {"thing_classes": ["man"], "stuff_classes": ["horse"], "predicate_classes": ["ride", "on"]}
    data = [image | {"relations": [[0, 1, 1], [0, 1, 0]]}]
    save_file(directory / "psg.json", {"data": data, "test_image_ids": test_image_ids, **names})


def write_open_images(directory):
    save_file(directory / "challenge-2019-classes-vrd.csv", "/m/1,man\n/m/2,horse\n")
    header = "ImageID,LabelName1,LabelName2,XMin1,XMax1,YMin1,YMax1,XMin2,XMax2,YMin2,YMax2,RelationshipLabel\n"
    targets = [("/m/2", "on"), ("/m/wooden", "is"), ("/m/2", "ride")]
    rows = [f"7,/m/1,{label},0.125,0.375,0.125,0.5,0.25,0.75,0.25,1,{name}\n" for label, name in targets]
    save_file(directory / "challenge-2019-train-vrd.csv", header + "".join(rows))
