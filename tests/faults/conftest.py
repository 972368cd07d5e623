import random
import shutil

import pytest

from tests.faults.processes import Command
from tests.servers import reset_servers
from tests.vision.synthetic_datasets import write_stacks, write_word_vectors
from vrd.settings import Settings

SUBJECTS = ["man", "woman", "boy", "girl", "farmer", "child", "soldier", "dancer"]
PREDICATES = ["is riding", "is sitting on", "holds", "stands next to", "is looking at", "is under"]
OBJECTS = ["horse", "bench", "cup", "book", "lamp", "box", "bicycle", "tree", "wall"]


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """Enough text and photos that each command spends most of its time in several transactions."""
    directory, generator = tmp_path_factory.mktemp("inputs"), random.Random(0)
    for subdirectory in ("captions", "tables"):
        (directory / subdirectory).mkdir()
    for index in range(6):
        lines = [
            " ".join(["A", generator.choice(SUBJECTS), generator.choice(PREDICATES), "a", generator.choice(OBJECTS)])
            for _ in OBJECTS
        ]
        (directory / f"captions/{index}.csv").write_text("\n".join(["caption", *lines]))
        pairs = [
            (generator.randrange(60), generator.choice(["on", "near"]), generator.randrange(60)) for _ in range(800)
        ]
        lines = [f"thing{s},{predicate},thing{o}" for s, predicate, o in pairs]
        (directory / f"tables/{index}.csv").write_text("\n".join(["subject,predicate,object", *lines]))
    write_stacks(directory / "stacks", {"train": 60, "val": 12, "test": 130})
    return directory


@pytest.fixture(scope="session")
def train_command(inputs):
    """Trains with a vector file, since each child process would spend most of its time importing transformers."""
    vectors = write_word_vectors(inputs / "glove.txt")
    settings = ["pixels=false", "members=1", "width=64", "epochs=4", f"vectors={vectors}"]
    return ["train", "--data", inputs / "stacks", "--prior-source=dataset", *(f"--set={item}" for item in settings)]


@pytest.fixture(scope="session")
def model(train_command, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VRD_HOME", str(directory / "workspace"))
        for name in ("VRD_DATABASE_URL", "VRD_NEO4J_URL"):
            patch.delenv(name, raising=False)
        status, _, err = Command([*train_command, "--out", directory / "model"], directory).wait_for_exit()
    assert status == 0, err
    return directory / "model"


@pytest.fixture
def reset_workspace(setup, request):
    def reset_stores():
        shutil.rmtree(Settings.from_environment().home, ignore_errors=True)
        if setup == "servers":
            reset_servers(request.getfixturevalue("servers"))

    return reset_stores
