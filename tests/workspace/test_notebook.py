"""The notebook rendering of a `SceneGraph`, and its conversions."""

import base64
import pickle
import subprocess
import sys
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from lxml import etree
from PIL import Image
from supervision import Detections

from vrd.errors import VrdError
from vrd.scene import SceneGraph

MARKUP = '<b>"it\'s" & more</b>'
GRAPH = SceneGraph(
    MARKUP, 200, 100, ["man", MARKUP], [[0, 0, 50, 80], [40, 20, 200, 100]], [0.9, 0.5], [(0, 1)] * 2, ["ride", MARKUP]
)


def find_elements(graph, tag):
    return etree.fromstring(graph._repr_html_()).findall(f".//{{*}}{tag}")


def decode_embedded_photo(graph):
    (image,) = find_elements(graph, "image")
    return Image.open(BytesIO(base64.b64decode(image.get("href").partition(",")[2])))


def test_labels_are_escaped_in_the_html():
    assert [text.text for text in find_elements(GRAPH, "text")] == ["man", MARKUP, f"ride, {MARKUP}"]
    assert [cell.text for cell in find_elements(GRAPH, "td")][:4] == ["man", "ride", MARKUP, "1.00"]
    assert not find_elements(GRAPH, "b") and not find_elements(GRAPH, "image")
    assert "128,64 640,64 640,320 128,320 128,64" in [line.get("points") for line in find_elements(GRAPH, "polyline")]


def test_graph_renders_in_a_process_that_never_imports_workspace():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)._repr_html_())"
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(GRAPH))
    assert output.decode().strip() == GRAPH._repr_html_()


def test_html_embeds_the_image_file_or_the_photo_attribute(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (1000, 2000)).save(tmp_path / "sideways.jpg", exif=exif)
    assert decode_embedded_photo(replace(GRAPH, image=str(tmp_path / "sideways.jpg"))).size == (640, 320)
    with_photo = replace(GRAPH, photo=Image.new("RGBA", (200, 100), "white"))
    assert with_photo == GRAPH and decode_embedded_photo(with_photo.with_objects([0]).without_relations()).getpixel(
        (0, 0)
    ) == (255, 255, 255)


@pytest.mark.parametrize("graph", [SceneGraph("empty"), SceneGraph(__file__), replace(GRAPH, width=0, image="a" * 999)])
def test_graph_without_size_or_photo_is_rendered(graph):
    assert find_elements(graph, "svg")[0].get("width") == "640" and not find_elements(graph, "image")


def test_networkx_keeps_parallel_relations():
    network = GRAPH.to_networkx()
    assert network.nodes[0] == {"label": "man", "box": [0, 0, 50, 80], "score": 0.9}
    assert list(network.edges(data="predicate")) == [(0, 1, "ride"), (0, 1, MARKUP)]


@pytest.mark.parametrize("graph", [GRAPH, SceneGraph("empty")])
def test_objects_round_trip_through_detections(graph):
    converted = SceneGraph.from_detections(graph.to_detections(), graph.image)
    assert converted.resized(graph.width, graph.height) == graph.without_relations()


def test_class_ids_need_names():
    detections = Detections(np.array([[0.0, 0, 1, 1]]), class_id=np.array([1]))
    for names in (["cat", "dog"], {1: "dog"}):
        assert SceneGraph.from_detections(detections, names=names).labels == ["dog"]
    for names in (None, ["cat"]):
        with pytest.raises(VrdError, match="names="):
            SceneGraph.from_detections(detections, names=names)
    assert SceneGraph.from_detections(Detections.empty()).labels == []


def test_16_bit_photo_is_scaled_and_not_clipped(tmp_path):
    Image.new("I;16", (200, 100), 16448).save(tmp_path / "deep.png")
    assert decode_embedded_photo(replace(GRAPH, image=str(tmp_path / "deep.png"))).getpixel((0, 0)) == (64, 64, 64)
