"""Serving stored images, and predicting uploaded ones."""

import json
from base64 import b64decode
from importlib.resources import files
from io import BytesIO

import httpx
import pytest
from PIL import ExifTags, Image
from pillow_heif import register_heif_opener

from tests.store.examples import build_photo as build_example_photo
from tests.web.workspaces import AUTHORIZATION
from vrd.scene import SceneGraph
from vrd.store.scenes.writing import store_annotations, store_predictions
from vrd.vision.images.photos import compute_photo_id
from vrd.web.limits import LIMITS

register_heif_opener()  # to save test files


def encode_image(image, image_format="JPEG", **options):
    image.save(content := BytesIO(), image_format, **options)
    return content.getvalue()


def encode_rotated_image(image, image_format="JPEG"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "private artist"
    content = encode_image(image.rotate(90, expand=True), image_format, exif=exif.tobytes(), comment="private comment")
    return content + b"private trailer" * (image_format == "JPEG")


@pytest.fixture(scope="module")
def upload_client(site):
    """A client of the server whose models are loaded once."""
    with httpx.Client(base_url=site.url, headers=AUTHORIZATION, timeout=300, trust_env=False) as client:
        yield client


@pytest.fixture
def store_image(empty_store, tmp_path):
    """A function that stores `content` as a photo of `size`, and returns the file and its image URL."""

    def store_content(content, size):
        (file := tmp_path / "photo.jpg").write_bytes(content)
        store_predictions(empty_store, "tiny", [build_example_photo(compute_photo_id(file), path=str(file), size=size)])
        return file, f"/api/photos/{compute_photo_id(file)}/picture"

    return store_content


def test_image_is_upright_resized_and_without_metadata(create_client, empty_store, store_image):
    upright = Image.new("RGB", (2000, 1000), "blue")
    upright.paste("red", (0, 0, 1000, 500))
    _, url = store_image(encode_rotated_image(upright), upright.size)
    for size, expected in [("large", (1600, 800)), ("small", (512, 256))]:
        response = create_client(empty_store).get(url, params={"size": size})
        served_image = Image.open(BytesIO(response.content))
        assert (response.headers["content-type"], served_image.size) == ("image/jpeg", expected)
        assert served_image.getpixel((10, 10))[0] > 200 and b"private" not in response.content


def create_corner_image(mode, corner, background):
    image = Image.new(mode, (120, 80), background)
    image.paste(Image.new(mode, (60, 40), corner))
    return image


@pytest.mark.parametrize(
    ("content", "corner", "background"),
    [
        (lambda: encode_rotated_image(create_corner_image("RGB", "red", "blue"), "HEIF"), (255, 0, 0), (0, 0, 255)),
        (
            lambda: encode_image(create_corner_image("CMYK", (0, 255, 255, 0), (0, 0, 0, 0))),
            (255, 0, 0),
            (255, 255, 255),
        ),
        (lambda: encode_image(create_corner_image("RGBA", "red", (0, 0, 0, 0)), "PNG"), (255, 0, 0), (255, 255, 255)),
        (lambda: encode_image(create_corner_image("I;16", 16448, 49344), "PNG"), (64, 64, 64), (192, 192, 192)),
    ],
)
def test_image_modes_are_converted_to_rgb(
    create_client, empty_store, store_image, upload_client, content, corner, background
):
    _, url = store_image(content(), (120, 80))
    response = upload_client.post("/api/predict", content=content()).json()
    assert (response["graph"]["width"], response["graph"]["height"]) == (120, 80)
    for jpeg in (create_client(empty_store).get(url).content, b64decode(response["picture"].partition(",")[2])):
        served_image = Image.open(BytesIO(jpeg))
        assert served_image.size == (120, 80) and b"private" not in jpeg
        assert [*served_image.getpixel((20, 20)), *served_image.getpixel((100, 60))] == pytest.approx(
            [*corner, *background], abs=8
        )


def test_image_is_resized_to_stored_aspect_ratio(create_client, empty_store, store_image):
    _, url = store_image(encode_image(Image.new("RGB", (200, 200))), (500, 250))
    assert Image.open(BytesIO(create_client(empty_store).get(url).content)).size == (200, 100)


def test_file_is_served_only_while_digest_matches(create_client, empty_store, store_image, tmp_path):
    client, original = create_client(empty_store), encode_image(Image.new("RGB", (40, 40), "red"))
    file, url = store_image(original, (40, 40))
    assert client.get(url).status_code == 200
    (other := tmp_path / "other.jpg").write_bytes(encode_image(Image.new("RGB", (40, 40), "blue")))
    for change in (lambda: file.write_bytes(other.read_bytes()), file.unlink, lambda: file.symlink_to(other)):
        change()
        assert client.get(url).status_code == 404
    file.unlink()
    file.write_bytes(original)
    assert client.get(url).status_code == 200

    # A dataset may name any file as an image.
    store_annotations(empty_store, "foreign", [build_example_photo("named", path=str(other))])
    for name in ("named", compute_photo_id(other), str(other), str(other).replace("/", "%2F")):
        assert client.get(f"/api/photos/{name}/picture").status_code == 404


def test_upload_matches_predict_and_is_not_stored(create_client, empty_store, vrd, tmp_path):
    with Image.open(str(files("skimage") / "data/coffee.png")) as coffee:
        (file := tmp_path / "coffee.jpg").write_bytes(encode_rotated_image(coffee))
    response = create_client(empty_store).post("/api/predict", content=file.read_bytes()).json()
    assert not empty_store.settings.home.exists()
    assert Image.open(BytesIO(b64decode(response["picture"].partition(",")[2]))).size == (600, 400)
    graph = SceneGraph.from_dict({"image": str(file), **response["graph"]})
    expected = SceneGraph.from_dict(json.loads(vrd("predict", file, "--format", "jsonl").out))
    assert "cup" in graph.labels and graph.triplets() == expected.triplets()
    assert graph.boxes == pytest.approx(expected.boxes, abs=0.5)


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (lambda: b"", 400, "not a photo"),
        (lambda: b"<svg xmlns='http://www.w3.org/2000/svg'/>", 400, "not a photo"),
        (lambda: encode_image(Image.new("RGB", (8, 8)), "EPS"), 400, "not a photo"),
        (lambda: encode_image(Image.effect_noise((300, 300), 50))[:2000], 400, "cannot be read"),
        (lambda: encode_image(Image.new("1", (9000, 9000)), "PNG"), 413, "64 megapixels"),
        (lambda: b"P5 90000 90000 255 ", 400, "megapixels"),
        (lambda: bytes(LIMITS.upload_bytes + 1), 413, "50 MB"),
    ],
)
def test_invalid_upload_is_rejected_before_model_loads(create_client, empty_store, content, status, message):
    response = create_client(empty_store, model="a model that would fail to load").post(
        "/api/predict", content=content()
    )
    assert response.status_code == status and message in response.json()["detail"]
