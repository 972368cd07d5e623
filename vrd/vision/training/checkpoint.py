"""A training run's output directory, and the checkpoint from which the same command resumes."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from vrd.errors import VrdError
from vrd.io.files import list_temporary_directories
from vrd.vision.model.serialization import CARD_FILE, read_verified_card, write_bytes_atomically
from vrd.vision.pretrained.digests import compute_tensors_digest
from vrd.vision.pretrained.vectors import Vectors
from vrd.vision.training.history import History

CHECKPOINT_FILE, LOCK_FILE = "checkpoint.safetensors", ".training.lock"
OTHER_DIRECTORY_HINT = "choose an empty or new directory for --out"


@dataclass
class TrainingState:
    """The mutable state of a run, with its history and the weights of its best epoch."""

    run_id: str
    modules: nn.Module
    optimizer: Optimizer
    vectors: Vectors
    """Saved too, because an encoder's rounding of a phrase depends on the other phrases in its batch."""
    history: History = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def save_checkpoint(self, directory: Path) -> None:
        groups = {"latest": self.modules.state_dict(), "best": self.best_weights} | self.optimizer.state_dict()["state"]
        tensors = {f"{group}/{name}": tensor for group, members in groups.items() for name, tensor in members.items()}
        tensors["vectors/all"] = torch.from_numpy(np.stack(list(self.vectors.known.values())))
        state_json = json.dumps([self.history, list(self.vectors.known)])
        metadata = {"run": self.run_id, "notes": state_json, "checksum": _compute_checksum(tensors, state_json)}
        content = save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)
        write_bytes_atomically(content, directory / CHECKPOINT_FILE)

    def load_checkpoint(self, directory: Path) -> None:
        tensors, state_json = _read_checkpoint(directory)
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups[group][name] = tensor
        self.history, phrases = json.loads(state_json)
        self.vectors.known |= zip(phrases, groups.pop("vectors")["all"].numpy(), strict=True)
        self.modules.load_state_dict(groups.pop("latest"))
        self.best_weights = groups.pop("best")
        states = {int(index): state for index, state in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": states})


def read_history(directory: Path) -> History:
    """The history in the checkpoint in `directory`; empty if there is no checkpoint."""
    return json.loads(_read_checkpoint(directory)[1])[0] if (directory / CHECKPOINT_FILE).exists() else []


def find_finished_model(directory: Path, run_id: str) -> str | None:
    """The name of this run's finished model, or None. Raises VrdError if `directory` has any other content."""
    if directory.is_file():
        raise VrdError(f"{directory} is a file; {OTHER_DIRECTORY_HINT}")
    if (directory / CARD_FILE).exists():
        try:
            name: str = read_verified_card(directory)["name"]
        except VrdError as error:
            raise VrdError(f"{error}, or delete it, or {OTHER_DIRECTORY_HINT}") from None
        if name.endswith(run_id):
            return name
        raise VrdError(f"{directory} contains another model, {name}; {OTHER_DIRECTORY_HINT}")
    if (directory / CHECKPOINT_FILE).is_file():
        try:
            with safe_open(directory / CHECKPOINT_FILE, "pt") as file:
                stored_run_id = (file.metadata() or {}).get("run")
        except SafetensorError:
            raise _build_damage_error(directory) from None
        if stored_run_id == run_id:
            return None
        if stored_run_id:
            raise VrdError(
                f"{directory} contains an unfinished run with other settings, data or text; {OTHER_DIRECTORY_HINT}"
            )
    if any(directory.glob("[!.]*")):
        raise VrdError(f"{directory} contains other files; {OTHER_DIRECTORY_HINT}")
    return None


@contextmanager
def lock_run_directory(run_id: str, directory: Path) -> Iterator[None]:
    """Lock `directory` against other training runs, and remove the temporary files of a killed run."""
    if not (directory / LOCK_FILE).exists():
        find_finished_model(directory, run_id)  # validate before writing anything
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise VrdError(f"another training is writing to {directory}; wait for it, or {OTHER_DIRECTORY_HINT}") from None
    with lock:
        find_finished_model(directory, run_id)
        for temporary_directory in list_temporary_directories(directory):
            shutil.rmtree(temporary_directory)
        yield
        (directory / CHECKPOINT_FILE).unlink(missing_ok=True)
    with suppress(OSError):  # The model is finished, so the next holder of the lock writes nothing.
        (directory / LOCK_FILE).unlink()


def _read_checkpoint(directory: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors and the JSON metadata, verified against the checksum."""
    with safe_open(directory / CHECKPOINT_FILE, "pt") as file:
        metadata = file.metadata()
        tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118 - not a dict
    if metadata.get("checksum") != _compute_checksum(tensors, metadata.get("notes", "")):
        raise _build_damage_error(directory)
    return tensors, metadata["notes"]


def _build_damage_error(directory: Path) -> VrdError:
    return VrdError(f"{directory / CHECKPOINT_FILE} is damaged; delete its directory to restart training")


def _compute_checksum(tensors: Mapping[str, Tensor], state_json: str) -> str:
    return compute_tensors_digest((tensors[name] for name in sorted(tensors)), (state_json, sorted(tensors)))
