import csv
import random

import pytest

from tests.kb.extraction.sentences import BOOKS, CAPTIONS, FLAGGED_SENTENCES, PARTIALLY_SPECIFIED_CAPTIONS
from vrd.kb.extraction.extractors import extract_batch
from vrd.kb.extraction.options import ExtractionMethod, Extractor, KeepMode
from vrd.kb.triplets import TextKind

parametrize_extractor = pytest.mark.parametrize("extractor", Extractor)


def extract_written_triplets(text, kind, extractor, keep=KeepMode.VISUAL):
    return {
        "/".join(triplet[:3]): triplet.flags
        for triplet in extract_batch([text], kind, ExtractionMethod(extractor, keep))[0]
    }


@parametrize_extractor
@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [*((TextKind.CAPTIONS, *case) for case in CAPTIONS), *((TextKind.BOOKS, *case) for case in BOOKS)],
)
def test_common_constructions_give_the_expected_triplets(extractor, kind, text, expected):
    assert set(extract_written_triplets(text, kind, extractor)) == set(filter(None, expected.split(", ")))


@parametrize_extractor
@pytest.mark.parametrize(("text", "expected"), PARTIALLY_SPECIFIED_CAPTIONS)
def test_main_relation_is_extracted_from_a_complex_caption(extractor, text, expected):
    assert expected in extract_written_triplets(text, TextKind.CAPTIONS, extractor)


@pytest.mark.parametrize(
    "extractor",
    [
        Extractor.RULES,
        pytest.param(Extractor.NEURAL, marks=pytest.mark.xfail(strict=True, reason="reads 'horse waves'")),
    ],
)
def test_a_verb_homograph_of_a_plural_noun_is_parsed_as_a_verb(extractor):
    triplets = extract_written_triplets("A man who is riding a horse waves at a child.", TextKind.CAPTIONS, extractor)
    assert set(triplets) == {"man/ride/horse", "man/wave at/child"}


@parametrize_extractor
@pytest.mark.parametrize(("text", "triplet", "flag"), FLAGGED_SENTENCES)
def test_nonfactual_triplets_are_flagged_and_not_counted(extractor, text, triplet, flag):
    assert triplet not in extract_written_triplets(text, TextKind.BOOKS, extractor)
    assert flag in extract_written_triplets(text, TextKind.BOOKS, extractor, KeepMode.ALL)[triplet]


@parametrize_extractor
@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("a man dressed in a suit", ("man", "wear", "suit")),
        ("a field covered in snow", ("snow", "cover", "field")),
        ("the wheel of a bus", ("bus", "have", "wheel")),
        ("a cat underneath a chair", ("cat", "under", "chair")),
    ],
)
def test_a_triplet_has_both_plain_and_written_forms(extractor, text, plain):
    ((triplet,),) = extract_batch([text], TextKind.CAPTIONS, ExtractionMethod(extractor))
    assert triplet.to_plain_form() == plain != triplet[:3]


@parametrize_extractor
def test_random_text_gives_batch_independent_triplets_with_nonempty_spans(extractor):
    generator = random.Random(0)
    words = " ".join(["猫 🐕 '' - _ 3.5", *(text for text, *_ in CAPTIONS + BOOKS + FLAGGED_SENTENCES)]).split()
    texts = [
        "",
        "...",
        "the dog and " * 90,
        *(" ".join(generator.choices(words, k=generator.randint(1, 25))) for _ in range(200)),
    ]
    method = ExtractionMethod(extractor, KeepMode.ALL)
    batch_triplets = extract_batch(texts, TextKind.BOOKS, method)
    assert batch_triplets[:20] == [extract_batch([text], TextKind.BOOKS, method)[0] for text in texts[:20]]
    mentions = [(text, triplet) for text, triplets in zip(texts, batch_triplets, strict=True) for triplet in triplets]
    assert len(mentions) > 50
    assert all(
        text[triplet.subject_start : triplet.subject_end] and text[triplet.object_start : triplet.object_end]
        for text, triplet in mentions
    )


def test_training_makes_a_model_that_extract_uses(vrd, tmp_path):
    animals, furniture = ["dog", "cat", "bird", "cow"], ["sofa", "table", "bed", "chair"]
    with (tmp_path / "factual.csv").open("w", newline="") as file:
        rows = [
            (f"a {animal} atop a {item}", f"( {animal} , perch on , {item} ) , ( {animal} , is , small )")
            for animal in animals
            for item in furniture
        ]
        csv.writer(file).writerows([("caption", "scene_graph"), *rows[1:]])
    (tmp_path / "text.txt").write_text("a dog atop a sofa\n")
    (tmp_path / "taught.txt").write_text("A man riding a horse.\n")
    model = tmp_path / "own.onnx"
    arguments = [tmp_path / "factual.csv", tmp_path / "taught.txt", "--out", model, "--epochs", 40]
    resume_arguments = [*arguments[:2], "--from", model, "--out", model, "--epochs", 1]
    assert (
        vrd("kb", "train-extractor", *arguments).status == vrd("kb", "train-extractor", *resume_arguments).status == 0
    )
    assert "dog,perch on,sofa" in vrd("kb", "extract", tmp_path / "text.txt", "--model", model, "--format", "csv").out
