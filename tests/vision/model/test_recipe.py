from pathlib import Path

import pytest

from vrd.errors import VrdError
from vrd.vision.model.recipe import RECIPE_CLASSES, load_recipe, parse_settings


def test_a_file_and_then_assignments_replace_the_built_in_settings(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbfnetwork = "dsr"\r\nloss = "CE"\r\nepochs = 2\r\n')
    recipe = load_recipe(str(tmp_path / "mine.toml"), parse_settings(["epochs=3", "location = S1", "pixels=False"]))
    assert (recipe.loss, recipe.epochs, recipe.location, recipe.pixels, recipe.appearance) == (
        "CE",
        3,
        "S1",
        False,
        "V2",
    )


@pytest.mark.parametrize(
    ("name", "assignment", "message"),
    [
        ("ronny", "epochs=1", "neither a recipe"),
        ("default", "epochs", "KEY=VALUE"),
        ("default", "epochs=0", "'epochs' cannot be 0"),
        ("default", "learning_rate=nan", "'learning_rate' cannot be nan"),
        ("default", "epochs=true", "'epochs' cannot be True"),
        ("default", "epochs=1.000", "'epochs' cannot be 1.0: expected an integer"),
        ("default", "epochs=" + "9" * 5000, "'epochs' cannot be '999"),
        ("default", "width=100000", "'width' cannot be 100000: .* 2048"),
        ("default", "photos_per_batch=1000000", "'photos_per_batch' cannot be 1000000: .* 1024"),
        ("default", "learning_rate=0,001", "'learning_rate' cannot be '0,001'"),
        ("default", "vectors=", "'vectors' cannot be ''"),
        ("default", "vectors=https://me:secret@host/words.bin", "^the setting 'vectors' cannot be a URL[^:]+$"),
        ("default", "loss=CE", "has no setting 'loss'"),
        ("dsr", "loss=hinge", "'ranking', 'CE' or 'SM'"),
    ],
    ids=lambda text: text[:30],
)
def test_an_invalid_setting_is_named_in_the_error(name, assignment, message):
    with pytest.raises(VrdError, match=message):
        load_recipe(name, parse_settings([assignment]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_list_in_a_file_of_any_common_encoding_equals_the_command_line_list(encoding, tmp_path):
    (tmp_path / "mine.toml").write_text('corpora = ["books", "café"]\n', encoding=encoding)
    for value in ("books,café", "[books, café]"):
        assert load_recipe(str(tmp_path / "mine.toml")) == load_recipe("default", parse_settings([f"corpora={value}"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "has no settings"), ("\nloss = “CE”", "line 2"), ("a=" + "[" * 9999, "not valid")],
    ids=["empty", "curly", "deep"],
)
def test_an_invalid_file_is_named_in_the_error(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    with pytest.raises(VrdError, match=rf"mine\.toml .*{message}"):
        load_recipe(str(tmp_path / "mine.toml"))


def test_default_names_the_multilabel_network_in_options_and_files(tmp_path):
    (tmp_path / "mine.toml").write_text('network = "default"\n')
    assert load_recipe("default") == load_recipe("multilabel") == load_recipe(str(tmp_path / "mine.toml"))
    assert load_recipe("default").network == "multilabel"


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("default", {}, 576),
        ("default", {"backbone": "timm/resnet50"}, 224),
        ("default", {"backbone": "timm/resnet50", "image_size": 320}, 320),
        ("dsr", {"backbone": "timm/resnet50"}, 600),
    ],
)
def test_the_default_image_size_fits_the_backbone(name, settings, expected):
    assert load_recipe(name, settings).image_size == expected


def test_a_symbolic_link_keeps_its_file_extension(tmp_path):
    (tmp_path / "blob").touch()
    (tmp_path / "words.bin").symlink_to(tmp_path / "blob")
    assert load_recipe("default", {"vectors": str(tmp_path / "words.bin")}).vectors.endswith("words.bin")


def test_every_setting_is_documented():
    page = (Path(__file__).parents[3] / "docs/training.md").read_text(encoding="utf-8")
    assert [
        key for recipe_class in RECIPE_CLASSES.values() for key in recipe_class.model_fields if f"`{key}`" not in page
    ] == []
