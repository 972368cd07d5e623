"""Seeded sequences of file operations and predictions, checked against a reference model of photo identity."""

import random
import shutil
from dataclasses import dataclass, field
from itertools import count, product
from pathlib import Path
from string import ascii_lowercase

import pytest
from PIL import ImageEnhance

from tests.services.photo_files import SMALL_MODEL, create_image, save_image, write_boxes
from tests.store.examples import assert_graph_equals_sql, run_sql
from vrd.services import prediction
from vrd.services.prediction import Predictor
from vrd.store.scenes.reading import list_photos
from vrd.vision.images.photos import compute_photo_id
from vrd.vision.model.serialization import load_model

STEP_COUNT = 70


@dataclass(eq=False)
class ExpectedPhoto:
    subject: int
    digests: list[str]
    metadata: dict[str, str]
    paths: set = field(default_factory=set)
    id: str | None = None


class Simulation:
    def __init__(self, directory, seed):
        self.directory, self.random = directory, random.Random(seed)
        paths = [directory / f"{''.join(letters)}.jpg" for letters in product(ascii_lowercase, repeat=2)]
        self.names = iter(self.random.sample(paths, 200))
        self.serials, self.subjects, self.photos = count(), {}, []

    def list_files(self):
        return sorted(path for path in self.directory.iterdir() if path.exists())

    def write_version(self, path, subject):
        """Even subjects have an EXIF time."""
        serial = next(self.serials)
        image = ImageEnhance.Brightness(create_image(subject)).enhance(self.random.uniform(0.7, 1.2))
        image = image.resize((160 + serial, 120)).rotate(self.random.choice([0, 0, 90]), expand=True)
        save_image(image, path, None if subject % 2 else f"{2000 + subject}:05:06 07:08:09")
        self.subjects[compute_photo_id(path)] = subject

    def change_files(self):
        path = self.random.choice(self.list_files() or [None])
        operations = ["create", "overwrite", "edit", "edit", "copy", "move", "move", "replace", "link", "delete"]
        match self.random.choice(operations) if path else "create":
            case "create":
                self.write_version(next(self.names), next(self.serials))
            case "overwrite":
                self.write_version(path, next(self.serials))
            case "edit":
                self.write_version(path, self.subjects[compute_photo_id(path)])
            case "copy":
                shutil.copy(path, next(self.names))
            case "move":
                path.rename(next(self.names))
            case "replace":
                path.resolve().replace(self.random.choice(self.list_files()))
            case "link":
                next(self.names).symlink_to(path)
            case "delete":
                path.unlink()

    def expect_prediction(self, paths, metadata):
        for path in paths:
            digest = compute_photo_id(path)
            photo = next((photo for photo in self.photos if photo.digests[-1] == digest), None)
            photo = photo or self.expect_new_content(path, digest, set(map(compute_photo_id, paths)))
            for other in self.photos:
                other.paths.discard(path)
            photo.paths.add(path)
            photo.metadata |= metadata.get(path, {})

    def expect_new_content(self, path, digest, run_digests):
        def read_digests(photo):
            return {compute_photo_id(photo_path) for photo_path in photo.paths if photo_path.exists()}

        def is_present(photo):
            return photo.digests[-1] in read_digests(photo) | run_digests

        subject = self.subjects[digest]
        versions = [photo for photo in self.photos if photo.subject == subject]
        missing = [p for p in versions if not is_present(p) and subject not in map(self.subjects.get, read_digests(p))]
        originals = [photo for photo in versions if path in photo.paths] or (missing if len(missing) == 1 else [])
        if originals and not is_present(originals[0]):
            originals[0].digests.append(digest)
            return originals[0]
        parents = originals or [photo for photo in versions if photo.digests[0] == digest]
        self.photos.append(ExpectedPhoto(subject, [digest], dict(parents[0].metadata) if parents else {}))
        return self.photos[-1]


def read_paths(store):
    """The path of each photo whose file has its content, by digest."""
    rows = run_sql(store, "SELECT digest, path FROM images JOIN image_contents ON image_id = id")
    return {digest: path for digest, path in rows if Path(path).exists() and compute_photo_id(Path(path)) == digest}


@pytest.mark.parametrize(("setup", "seed"), [("embedded", 0), ("embedded", 11), ("servers", 2)], indirect=["setup"])
def test_store_matches_the_model(store, seed, tmp_path, monkeypatch):
    (directory := tmp_path / "photos").mkdir()
    simulation, model = Simulation(directory, seed), load_model(SMALL_MODEL)
    rng = simulation.random
    for step in range(STEP_COUNT):
        simulation.change_files()
        if rng.random() > 0.3 or not (files := simulation.list_files()):
            continue
        paths = rng.sample(files, rng.choice([len(files), rng.randint(1, len(files))]))
        metadata = {paths[len(paths) // 2]: {f"step {step}": "yes"}}
        valid_paths = read_paths(store) if simulation.photos else {}
        simulation.expect_prediction(paths, metadata)

        monkeypatch.setattr(prediction, "PHOTOS_PER_COMMIT", rng.choice([1, 3, 32]))
        predictor = Predictor(store, model, boxes=write_boxes(tmp_path / "boxes.jsonl", paths))
        with monkeypatch.context() as patch:
            if step % 4:  # a later graph update then covers several runs
                patch.setattr(store, "update_graph", lambda: None)
            assert len(list(predictor.predict_files(paths, metadata=metadata))) == len(paths)

        ids = dict(run_sql(store, "SELECT digest, image_id FROM image_contents"))
        stored = {entry.id: entry for entry in list_photos(store)}
        assert len(stored) == len(ids) == len(simulation.photos), step
        for photo in simulation.photos:
            photo.id = photo.id or ids[photo.digests[-1]]
            assert ids[photo.digests[-1]] == photo.id, step
            assert (stored[photo.id].metadata, stored[photo.id].sources) == (photo.metadata, [model.card.name]), step
        current_paths = read_paths(store)
        assert (
            valid_paths.items() <= current_paths.items() and set(map(compute_photo_id, paths)) <= current_paths.keys()
        ), step
    assert any(photo.digests[1:] for photo in simulation.photos)
    assert_graph_equals_sql(store)
