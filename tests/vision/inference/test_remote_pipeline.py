import pickle
import shutil

import pytest

from vrd.io.scene_files import read_graphs
from vrd.vision.images.photos import read_photo
from vrd.vision.inference.pipeline import Job, PhotoPipeline
from vrd.vision.inference.relations import RelationPredictor
from vrd.vision.model.serialization import load_model
from vrd.vision.pretrained.thread_pool import map_photos


@pytest.mark.parametrize("finetune", [False, True])
def test_a_worker_needs_no_local_backbone_file(finetune, train_model, tiny_settings, stacks_directory, tmp_path):
    weights_file = shutil.copy(tiny_settings["backbone_weights"], tmp_path / "own.safetensors")
    train_model(epochs=1, members=1, image_size=32, backbone_weights=str(weights_file), finetune=finetune)
    pipeline = PhotoPipeline(RelationPredictor(load_model(tmp_path / "model"), min_score=0), None)
    objects = next(iter(read_graphs(stacks_directory / "test.jsonl"))).without_relations()
    jobs = [Job(read_photo(stacks_directory / "images/test-0.png"), objects, None, draw=None)]
    expected, serialized = list(map_photos(pipeline, jobs)), pickle.dumps(pipeline.build_remote_factory())
    weights_file.unlink()
    shutil.rmtree(tmp_path / "model")
    create_pipeline = pickle.loads(serialized)
    assert create_pipeline()(jobs) == expected and expected[0].graph.predicates
