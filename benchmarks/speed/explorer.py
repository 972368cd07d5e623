"""`vrd serve` over HTTP, on the embedded stores: its start, the gallery, search, a photo and thumbnails."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path

import httpx
from PIL import Image, ImageOps

from benchmarks.harness import BenchmarkContext, Row, Timing, time_call
from benchmarks.stores import generate_photos
from vrd.scene import SceneGraph
from vrd.settings import Settings
from vrd.store import Store
from vrd.store.scenes.writing import StoredPhoto, store_predictions
from vrd.vision.images.photos import compute_photo_id, find_photos, read_photo_size
from vrd.web.gallery import PHOTOS_PER_PAGE
from vrd.web.images import MAX_SIDES

SIZES = [1_000, 100_000]
PHRASE = "person riding a horse"
REPEATS = 3


def run_benchmark(bench: BenchmarkContext) -> Iterator[Row]:
    for size in SIZES[:1] if bench.small else SIZES:
        photos, input_description = generate_photos(size), f"{size:,} photos"
        home, middle = _create_workspace(bench, photos), photos[size // 2]
        site, month = middle.metadata["site"], middle.taken[:7]
        requests = {
            "Gallery, first page": "photos",
            "Gallery, last page": f"photos?page={size // PHOTOS_PER_PAGE + 1}",
            "Gallery, by site and month": f"photos?where=site={site}&since={month}&until={month}",
            "Gallery's filters": "filters",
            "One photo's graph": f"photos/{middle.id}",
        }
        start = time.perf_counter()
        with _start_server(home) as client:
            _time_requests(client, ["limits"])
            yield Row("Start, to the first answer", "CLI", input_description, Timing(time.perf_counter() - start))
            for task, path in requests.items():
                yield Row(task, "HTTP", input_description, _time_requests(client, [path], REPEATS))
            search = [f"photos?q={PHRASE}"]
            command = bench.run_vrd(home, "search", PHRASE, "--limit", PHOTOS_PER_PAGE)
            yield Row(
                "Search, the first",
                "HTTP",
                input_description,
                _time_requests(client, search),
                command,
                "Against `vrd search`",
            )
            yield Row(
                "Search, later", "HTTP", input_description, _time_requests(client, search, REPEATS), command, "The same"
            )
    yield from _measure_thumbnails(bench)


def _measure_thumbnails(bench: BenchmarkContext) -> Iterator[Row]:
    files = find_photos([bench.data / "photos"])[:PHOTOS_PER_PAGE]
    photos = [
        StoredPhoto(compute_photo_id(file), str(file), SceneGraph(file.name, *read_photo_size(file))) for file in files
    ]
    paths, input_description = (
        [f"photos/{photo.id}/picture?size=small" for photo in photos],
        f"{len(files)} real photos",
    )
    baseline = time_call(partial(_create_pillow_thumbnails, files), REPEATS)
    with _start_server(_create_workspace(bench, photos)) as client:
        _time_requests(client, ["photos"])
        note = "Against Pillow's `thumbnail`, with no HTTP and no check of the file"
        yield Row(
            "A page's thumbnails, the first time",
            "HTTP",
            input_description,
            _time_requests(client, paths),
            baseline,
            note,
        )
        yield Row(
            "A page's thumbnails, again",
            "HTTP",
            input_description,
            _time_requests(client, paths, REPEATS),
            baseline,
            "The same",
        )


def _create_pillow_thumbnails(files: list[Path]) -> None:
    for file in files:
        with Image.open(file) as photo:
            photo.thumbnail((MAX_SIDES["small"],) * 2)
            ImageOps.exif_transpose(photo).save(BytesIO(), "JPEG", quality=85)


def _create_workspace(bench: BenchmarkContext, photos: list[StoredPhoto]) -> Path:
    with Store(Settings(bench.create_directory())) as store:
        store_predictions(store, "generated", photos)
        store.update_graph()
    return store.settings.home


def _time_requests(client: httpx.Client, paths: list[str], repeats: int = 1) -> Timing:
    """Omits the peak memory, which would be the client's."""
    return Timing(time_call(lambda: [client.get(path).raise_for_status() for path in paths], repeats).seconds)


@contextmanager
def _start_server(home: Path) -> Iterator[httpx.Client]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VRD_")}
    command = [sys.executable, "-m", "vrd", "serve", "--port", "0"]
    with subprocess.Popen(command, env=environment | {"VRD_HOME": str(home)}, stdout=subprocess.PIPE) as server:
        try:
            url, token = server.stdout.readline().decode().strip().split("?token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=f"{url}api/", headers=headers, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.terminate()
