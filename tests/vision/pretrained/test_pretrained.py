"""Backbones and word vectors from each supported library and format."""

import gzip
from importlib.resources import files

import numpy as np
import pytest
import timm
import torch
import torchvision

from vrd.errors import VrdError
from vrd.runtime.gensim_loader import import_gensim
from vrd.vision.images.photos import open_photo
from vrd.vision.pretrained.backbones import Backbone
from vrd.vision.pretrained.features import FeatureExtractor
from vrd.vision.pretrained.vectors import Vectors

COFFEE = files("skimage") / "data/coffee.png"


@pytest.mark.parametrize(
    ("name", "size", "map_shape", "features"),
    [
        ("timm/resnet10t", 64, (512, 2, 2), 512),
        ("timm/test_vit", 160, (64, 10, 10), 64),
        ("timm/swin_tiny_patch4_window7_224", 224, (768, 7, 7), 768),
        ("timm/vgg11", 64, (512, 4, 4), 4096),
        ("torchvision/resnet18", 96, (512, 3, 3), 512),
        ("torchvision/mobilenet_v3_small", 96, (576, 3, 3), 576),
        ("torchvision/vgg11", 64, (512, 4, 4), 4096),
    ],
)
def test_backbones_output_the_expected_feature_shapes(name, size, map_shape, features, tmp_path):
    library, model = name.split("/")
    with torch.device("meta"):
        network = timm.create_model(model) if library == "timm" else torchvision.models.get_model(model)
    # Each expanded tensor stores one element, where VGG's real weights take 500 MB.
    weights = {
        key: torch.tensor(0, dtype=value.dtype).expand(value.shape) for key, value in network.state_dict().items()
    }
    torch.save(weights, tmp_path / "weights.pth")
    extractor = FeatureExtractor(Backbone(name, size, str(tmp_path / "weights.pth")))
    (tmp_path / "weights.pth").unlink()
    assert extractor.compute_feature_maps([open_photo(COFFEE)]).shape == (1, *map_shape)
    assert [extractor.get_feature_width(pooling) for pooling in ("mean", "roi_align", "roi_pool")] == [
        map_shape[0],
        49 * map_shape[0],
        features,
    ]


@pytest.mark.parametrize("pooling", ["mean", "roi_align", "roi_pool"])
def test_region_pooling_reads_the_cells_under_the_box(pooling, tiny_settings):
    extractor = FeatureExtractor(Backbone(tiny_settings["backbone"], 128, tiny_settings["backbone_weights"]))
    feature_map = torch.zeros(1, 8, 8)
    feature_map[0, :4, 4:] = 1
    boxes = torch.tensor([[0.625, 0, 1, 0.375], [0, 0.625, 0.375, 1], [0, 0, 0.375, 0.375]])
    assert extractor.pool_regions(feature_map, boxes, pooling).mean(1).tolist() == pytest.approx([1, 0, 0])


def test_an_unknown_backbone_raises_a_one_line_error():
    with pytest.raises(VrdError, match=r"^cannot load the backbone 'timm/no_such_model': [^\n]+$"):
        Backbone("timm/no_such_model", 64)


@pytest.mark.parametrize("name", ["word2vec.txt", "word2vec.bin", "word2vec.bin.gz", "glove.txt", "glove.txt.gz"])
def test_every_vector_format_gives_the_same_vectors(name, tmp_path):
    table = import_gensim().models.KeyedVectors(2)
    table.add_vectors(["sit", "on", "traffic_light", "traffic"], np.array([[3, 0], [0, 5], [3, 4], [-1, 0]], "float32"))
    table.save_word2vec_format(tmp_path / "plain", binary=".bin" in name, write_header="glove" not in name)
    content = (tmp_path / "plain").read_bytes()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    vectors = Vectors(str(tmp_path / name))(["Sit on", "traffic light", "sit unknown", "unknown"])
    np.testing.assert_allclose(vectors, [[0.5**0.5] * 2, [0.6, 0.8], [1, 0], [0, 0]], atol=1e-3)


@pytest.mark.parametrize("header", ["", "3 2\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_vectors_load_in_any_encoding_and_whitespace_style(header, encoding, tmp_path):
    (tmp_path / "words.txt").write_bytes(f"{header}cup  1 0 \r\n\r\ncafé\t0\t1\r\n. . . 1 1\r\n\r\n".encode(encoding))
    assert Vectors(str(tmp_path / "words.txt"))(["cup", "café"]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"cup 1 0\nmug 1\n", r"line 2: expected a word and 2 numbers \(it has 1\)"),
        ("a.txt", b"cup 1 0\nmug 1 0 1\n", r"line 2: .*it has 3"),
        ("a.txt", b"cup 0,5 0,5\n", "line 1: .*'0,5'"),
        ("a.txt", b"cup 1 0\nmug nan 1\n", "line 2: .*not finite"),
        ("a.txt", b"cup,1,0\n", "with spaces between them"),
        ("a.txt", b"3 2\ncup 1 0\n", "truncated"),
        ("a.txt", b"", "truncated"),
        ("a.w2v", b"1 64\ncup " + bytes(range(256)), r"end its name in \.bin"),
        ("a.bin", b"cup 1 0\n", "not binary word2vec"),
        ("a.bin", b"2 2\ncup " + bytes(8), "unexpected end"),
        ("a.bin", b"9000000000 300\n", "exceeds the limit"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_an_invalid_vector_file_is_named_with_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(VrdError, match=f"{name}.*{message}"):
        Vectors(str(tmp_path / name))(["cup"])


def test_cached_vectors_survive_a_changed_file_and_new_phrases_are_rejected(tmp_path):
    (tmp_path / "glove.txt").write_text("cup 1 0\nmug 0 1\n")
    first = Vectors(str(tmp_path / "glove.txt"))
    first(["cup"])
    (tmp_path / "glove.txt").write_text("cup 0 1\nmug 1 0\n")
    reopened = Vectors(first.source, first.checksum, first.known)
    assert reopened(["cup"]).tolist() == [[1, 0]]
    with pytest.raises(VrdError, match=r"glove\.txt is not what the model was trained with"):
        reopened(["mug"])
