"""Each family of detectors that `--detector` takes, with tiny random weights."""

import string
from functools import cache
from importlib.resources import files

import numpy as np
import pytest
import torch
import torchvision
import transformers as hf

from vrd.errors import VrdError
from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.detection import Detector
from vrd.vision.detection.backend import DEFAULT_MIN_SCORE, rescale_scores
from vrd.vision.evaluation.evaluator import Evaluator
from vrd.vision.images.photos import open_photo

COFFEE = open_photo(files("skimage") / "data/coffee.png")
PHOTOS = [COFFEE.resize(size) for size in [(120, 80), (64, 128), (90, 60)]]
CLASSES = {"id2label": {0: "hardhat", 1: "Hi_Vis"}}
TINY = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
DETR = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
EDGES, SQUARE = {"shortest_edge": 64, "longest_edge": 128}, {"height": 64, "width": 64}


def build_resnet_config(config=hf.ResNetConfig, stages=(2, 3, 4)):
    return config(embedding_size=8, hidden_sizes=[32] * 4, depths=[1] * 4, out_indices=list(stages))


def build_rt_detr_parts(config):
    sizes = {"encoder_hidden_dim": 32, "encoder_in_channels": [32] * 3, "decoder_in_channels": [32] * 3}
    model_config = config(
        backbone_config=build_resnet_config(hf.RTDetrResNetConfig), num_queries=10, **sizes, **DETR, **CLASSES
    )
    return model_config, hf.RTDetrImageProcessor(size=SQUARE)


def build_owl_parts(config, processor):
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: index for index, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    text = TINY | {"vocab_size": len(vocabulary), "max_position_embeddings": 24}
    model_config = config(
        text_config=text, vision_config=TINY | {"image_size": 64, "patch_size": 16}, projection_dim=32
    )
    return model_config, processor(size=SQUARE), hf.CLIPTokenizer(vocab=vocabulary, merges=[])


def build_grounding_dino_parts():
    # The model finds phrase boundaries by BERT's token ids for [CLS], [SEP] and the period.
    tokens = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: "."}
    tokens |= {5: "hard", 6: "##hat", 7: "hi", 8: "vis"}
    vocabulary = {tokens.get(index, f"[{index}]"): index for index in range(1013)}
    text = TINY | {"model_type": "bert", "vocab_size": len(vocabulary)}
    sizes = {"num_queries": 10, "max_text_len": 16, "num_feature_levels": 3}
    model_config = hf.GroundingDinoConfig(backbone_config=build_resnet_config(), text_config=text, **sizes, **DETR)
    return model_config, hf.GroundingDinoImageProcessor(size=EDGES), hf.BertTokenizer(vocab=vocabulary)


FIXED = {
    "detr": lambda: (
        hf.DetrConfig(backbone_config=build_resnet_config(stages=[4]), num_queries=10, **DETR, **CLASSES),
        hf.DetrImageProcessor(size=EDGES),
    ),
    "yolos": lambda: (
        hf.YolosConfig(image_size=[64, 64], num_detection_tokens=10, **TINY, **CLASSES),
        hf.YolosImageProcessor(size=EDGES),
    ),
    "rt-detr": lambda: build_rt_detr_parts(hf.RTDetrConfig),
    "d-fine": lambda: build_rt_detr_parts(hf.DFineConfig),
}
PROMPTED = {
    "owl-vit": lambda: build_owl_parts(hf.OwlViTConfig, hf.OwlViTImageProcessor),
    "owlv2": lambda: build_owl_parts(hf.Owlv2Config, hf.Owlv2ImageProcessor),
    "grounding-dino": build_grounding_dino_parts,
}


def save_detector(family, directory, seed=0):
    torch.manual_seed(seed)
    config, *others = (FIXED | PROMPTED)[family]()
    model_class = hf.AutoModelForObjectDetection if family in FIXED else hf.AutoModelForZeroShotObjectDetection
    model = model_class.from_config(config)
    if family.startswith("owl"):
        # With the default initialization, its boxes have zero size and its scores are all 0 or 1.
        for weights in model.parameters():
            weights.data.normal_(std=0.1)
    for part in (model, *others):
        part.save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="module")
def get_checkpoint(tmp_path_factory):
    """The directory of a family's model, which is saved once per module."""
    return cache(lambda family: save_detector(family, tmp_path_factory.mktemp(family)))


@pytest.mark.parametrize("family", FIXED | PROMPTED)
def test_each_photo_of_a_batch_gets_its_own_objects_under_the_users_labels(family, get_checkpoint):
    detector = Detector(get_checkpoint(family), 0.0, ["hardhat", "Hi_Vis"])
    graphs = detector(PHOTOS, ["a", "b", "c"])
    assert [(g.image, g.width, g.height) for g in graphs] == [("a", 120, 80), ("b", 64, 128), ("c", 90, 60)]
    for graph in graphs:
        assert graph.labels
        assert set(graph.labels) <= {"hardhat", "Hi_Vis"}
        assert graph.scores.tolist() == sorted(graph.scores, reverse=True)
        assert (graph.boxes >= 0).all() and (graph.boxes <= [graph.width, graph.height] * 2).all()
    assert detector(PHOTOS[1:2], ["b"]) == graphs[1:2]


@pytest.mark.parametrize("family", ["detr", "owlv2", "grounding-dino"])
def test_extreme_photo_shapes_are_accepted(family, get_checkpoint):
    detector = Detector(get_checkpoint(family), 0.0, ["hardhat"])
    for size in [(1, 1), (3, 3), (3000, 1), (2, 3000)]:
        (graph,) = detector([COFFEE.resize(size)], ["a"])
        assert (graph.width, graph.height) == size


@pytest.mark.parametrize("family", PROMPTED)
def test_prompted_boxes_equal_those_of_transformers(family, get_checkpoint):
    backend = Detector(get_checkpoint(family), labels=["hardhat", "hi vis"])._network.backend
    with torch.no_grad():
        (actual,) = backend(PHOTOS[:1])
        output = backend.model(**backend.processor(PHOTOS[0], return_tensors="pt"), **backend.tokens)
    (expected,) = backend.processor.post_process_object_detection(output, threshold=-1, target_sizes=[(80, 120)])
    np.testing.assert_allclose(actual.boxes, expected["boxes"], atol=1e-3)


def test_grounding_dino_scores_a_label_by_its_own_tokens(get_checkpoint):
    backend = Detector(get_checkpoint("grounding-dino"), labels=["hardhat", "Hi_Vis", "hi. hi"])._network.backend
    words = [backend.tokenizer.convert_ids_to_tokens(backend.tokens["input_ids"][0, span]) for span in backend.spans]
    assert words == [["hard", "##hat"], ["hi", "vis"], ["hi", ".", "hi"]]


@pytest.mark.parametrize(
    ("family", "labels", "message"),
    [
        ("owl-vit", None, "text-prompted detector; pass --labels"),
        ("grounding-dino", [" "], "text-prompted detector; pass --labels"),
        ("owlv2", ["hardhat", "hardhat " * 9], "is too long"),
        ("grounding-dino", [f"hi {number}" for number in range(9)], "the limit of .+ is 16; pass fewer"),
        ("yolos", ["cup"], "does not know cup; the default detector"),
    ],
)
def test_invalid_labels_are_rejected(family, labels, message, get_checkpoint):
    with pytest.raises(VrdError, match=message):
        Detector(get_checkpoint(family), labels=labels)


def test_labels_filter_known_classes_and_report_unknown_ones(get_checkpoint, caplog):
    detector = Detector(get_checkpoint("detr"), 0.0, [" Hardhats", "cup"])
    assert detector.labels == ["hardhat"] and "does not know cup" in caplog.text
    assert set(detector(PHOTOS[:1], ["a"])[0].labels) <= {"hardhat"}


def test_evaluation_prompts_a_detector_with_the_datasets_labels(get_checkpoint, tmp_path):
    PHOTOS[0].save(tmp_path / "a.png")
    graph = SceneGraph("a.png", 240, 160, ["hardhat", "hi vis"], [[0, 0, 9, 9]] * 2, None, [[0, 1]], ["on"])
    dataset = Dataset("site", graph.labels, ["on"], {"test": [graph]}, photo_directories=[tmp_path])
    detections = Evaluator(dataset, detector=get_checkpoint("owl-vit"))._objects["a.png"]
    assert (detections.image, detections.width, detections.height) == ("a.png", 240, 160)
    assert detections.labels and set(detections.labels) <= set(graph.labels)


def test_the_fingerprint_depends_on_the_weights_and_not_on_the_directory(tmp_path):
    same, moved, other = (Detector(save_detector("yolos", tmp_path / str(n), seed)) for n, seed in enumerate([0, 0, 1]))
    assert same.fingerprint == moved.fingerprint != other.fingerprint


def test_rescaling_maps_a_family_threshold_to_the_default_threshold():
    np.testing.assert_allclose(rescale_scores([0, 0.1, 0.5, 1], 0.1), [0, DEFAULT_MIN_SCORE, 21 / 22, 1], atol=1e-6)


def test_a_faster_r_cnn_checkpoint_detects_with_the_classes_listed_beside_it(tmp_path):
    torch.manual_seed(0)
    build = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_fpn
    network = build(weights=None, weights_backbone=None, num_classes=3)
    network.roi_heads.box_predictor.cls_score.bias.data = torch.tensor([0.0, 0, 9])
    # Use the tensor names of torchvision before 0.13.
    weights = {name.replace("rpn.head.conv.0.0", "rpn.head.conv"): w for name, w in network.state_dict().items()}
    torch.save({"model": weights, "epoch": 3}, tmp_path / "mine.pth")
    with pytest.raises(VrdError, match=r"mine\.txt must name the detector's 2 classes"):
        Detector(str(tmp_path / "mine.pth"))
    (tmp_path / "mine.txt").write_bytes(b"\xef\xbb\xbfhardhat\r\nhi vis\r\n\r\n")
    assert set(Detector(str(tmp_path / "mine.pth"))([COFFEE], ["coffee.png"])[0].labels) == {"hi vis"}
    before = Detector(str(tmp_path / "mine.pth"), labels=["hardhat"]).fingerprint
    (tmp_path / "mine.txt").write_text("hi vis\nhardhat\n")
    assert Detector(str(tmp_path / "mine.pth"), labels=["hardhat"]).fingerprint != before
