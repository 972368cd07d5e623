import re
from pathlib import Path

from tests.search.scenes import build_photo
from tests.store.examples import run_cypher, run_sql, set_counts
from vrd.store.scenes.writing import store_annotations, store_predictions

MANUAL = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
ANSWERS = {
    "Predicted triplets absent from the text": [
        ("person", "wear", "helmet", 2),
        ("person", "feed", "horse", 1),
    ],
    "Text priors for a photo's objects": [
        ("person", "lead", "horse", 1.0),
        ("person", "ride", "horse", 0.75),
        ("person", "on", "horse", 0.25),
    ],
    "Where books and captions differ": [("person", "horse", "lead", "ride", 5)],
    "Where prediction and annotation disagree": [("/photos/paddock.jpg", "person", "horse", "feed", "lead", 0.5)],
    "Annotated objects that the detector missed": [("fence", 1)],
    "Evenings in May": [("/photos/race.jpg", "2024-05-31T18:00:00+02:00")],
    "Relations per month": [("2024-05", "ride", 3), ("2024-05", "wear", 2), ("2024-06", "feed", 1)],
    "Objects at one site": [("person", 2), ("bicycle", 1), ("helmet", 1), ("horse", 1)],
    "The share of riders with a helmet, by site": [("north", 1, 1), ("south", 3, 1 / 3)],
    "Photos with two people or more": [("/photos/race.jpg", 2)],
    "Close-ups": [("/photos/portrait.jpg", "cat", 0.72)],
    "Similar photos, by shared triplets": [("/photos/race.jpg", 2), ("/photos/undated.jpg", 1)],
    "Photos without relations": [("/photos/portrait.jpg", 1)],
}


def test_every_recipe_gives_its_answer(store):
    north, south = {"site": "north", "camera": "south"}, {"site": "south", "camera": "north"}
    rider = ["person/ride/bicycle", "person/wear/helmet"]
    predicted = [
        build_photo("commute", *rider, taken="2024-05-02T08:18:00", metadata=north),
        build_photo("race", *rider, "person#2/ride/bicycle#2", taken="2024-05-31T18:00:00+02:00", metadata=south),
        build_photo("paddock", "person/feed/horse", taken="2024-06-01T19:00:00", metadata=north),
        build_photo("undated", "person/ride/bicycle", metadata=south),
        build_photo("portrait", "cat", box=(10, 10, 90, 100)),
    ]
    annotated = [
        build_photo("commute", "people/on/bicycle", "people/ride/bicycle"),
        build_photo("paddock", "person/lead/horse", "fence"),
        build_photo("unseen", "dog/chase/ball"),
    ]
    store_predictions(store, "model", predicted)
    store_annotations(store, "truth", annotated)
    agreed = {("person", "ride", "bicycle"): 1}
    set_counts(store, "books", {("person", "lead", "horse"): 2, **agreed})
    set_counts(store, "captions", {("person", "ride", "horse"): 3, ("person", "on", "horse"): 1, **agreed})

    recipes = re.findall(r"### (.*?)\n.*?```(cypher|sql)\n(.*?)```", MANUAL, re.DOTALL)
    assert len(recipes) == MANUAL.count("```") / 2
    found = {
        title: (run_cypher if language == "cypher" else run_sql)(store, query) for title, language, query in recipes
    }
    assert found == ANSWERS
