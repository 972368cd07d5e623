"""Locating a pretrained network's files, and verifying that they are the ones that a model was trained with.

Error messages here state only the cause; `wrap_loading_errors` adds the network's role and name.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from vrd.io.files import get_cached_digest
from vrd.vision.pretrained.downloads import (
    WEIGHTS_FILE,
    download_snapshot,
    find_cached_snapshots,
    list_files,
    select_files,
)

TOKENIZER_PATTERNS, IMAGE_PROCESSOR_PATTERNS = ("tokenizer.json", "vocab.*", "*.model"), ("*processor_config.json",)
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
FILE_SUFFIXES = (".bin", ".txt", ".vec", ".gz", ".bz2", ".pt", ".pth", ".safetensors")


class Pin(BaseModel, frozen=True):
    """Identifies exact weights. `checksum` is over files, so it is unaffected when a library renames layers."""

    checksum: str
    name: str = ""
    """The fully qualified name of published weights; `revision` is their commit on the hub."""
    revision: str = ""


# The weights that shipped models and detector thresholds were fitted with.
OWL_VIT_PIN = Pin(
    name="google/owlvit-base-patch32",
    revision="cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    checksum="4dbe0399f0b7d7c8dddf1535a98769cc30743bebc877aea681998c8d984ce52b",
)
DEFAULT_PINS = (
    OWL_VIT_PIN,
    Pin(
        name="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        checksum="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    Pin(
        name="sentence-transformers/all-MiniLM-L6-v2",
        revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        checksum="53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    ),
    Pin(
        name="facebook/detr-resnet-50",
        revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        checksum="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    ),
)


class Pretrained(NamedTuple):
    path: Path
    pin: Pin


def find_pretrained(
    name: str,
    pin: Pin | None = None,
    required_patterns: Sequence[str] = (),
    weights: str = WEIGHTS_FILE,
    allow_download: bool = True,
) -> Pretrained:
    """Resolve `name` to a file, a directory or a hub snapshot. A directory must match one of `required_patterns`.

    Raises FileNotFoundError if a path does not exist, or if a hub model is not cached and `allow_download` is False.
    """
    if Path(name).exists() or not HUB_NAME.fullmatch(name) or name.endswith(FILE_SUFFIXES):
        pretrained = find_local_files(Path(name), pin)
    else:
        pin = _resolve_pin(name, pin)
        directory = find_hub_snapshot(name, pin, required_patterns, weights, allow_download)
        config_files, weight_files = select_files(list_files(directory), weights)
        for file in config_files + weight_files:
            verify_cached_file(directory / file)
        checksum = _compute_weights_checksum(directory, weights)
        _verify_checksum(checksum, pin, directory)
        pretrained = Pretrained(directory, pin or Pin(name=name, revision=directory.name, checksum=checksum))
    # Without a vocabulary file, transformers silently creates an empty tokenizer.
    path = pretrained.path
    if required_patterns and path.is_dir() and not any(any(path.glob(pattern)) for pattern in required_patterns):
        raise ValueError(f"{path} has no {' or '.join(required_patterns)}")
    return pretrained


def find_local_files(path: Path, pin: Pin | None = None) -> Pretrained:
    """Verify a file, or a transformers directory, whose checksum covers its configuration, vocabulary and weights."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist" + ("; put it there or in the model directory" if pin else ""))
    if path.is_dir():
        files = sorted({file for pattern in ("*config.json", *TOKENIZER_PATTERNS) for file in path.glob(pattern)})
        digests = [hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for file in files]
        checksum = _combine_digests([_compute_weights_checksum(path, WEIGHTS_FILE), *digests])
    else:
        checksum = get_cached_digest(path)
    _verify_checksum(checksum, pin, path)
    return Pretrained(path, pin or Pin(checksum=checksum))


def find_hub_snapshot(
    name: str,
    pin: Pin | None = None,
    required_patterns: Sequence[str] = (),
    weights: str = WEIGHTS_FILE,
    allow_download: bool = True,
) -> Path:
    """The snapshot directory of the pinned commit, or of any commit with the same weights. Files are not verified."""
    pin = _resolve_pin(name, pin)
    revision = pin.revision if pin else ""
    for directory in find_cached_snapshots(name, revision, weights, required_patterns):
        if not pin or directory.name == revision or _compute_weights_checksum(directory, weights) == pin.checksum:
            return directory
    if not allow_download:
        raise FileNotFoundError("it is not on this machine")
    return download_snapshot(name, revision, weights)


def verify_cached_file(file: Path) -> Path:
    """Verify a file of the hub cache against the name of its blob, which is its Git SHA-1 or Git LFS SHA-256."""
    blob = file.readlink().name if file.is_symlink() else ""
    if len(blob) == 40:
        content = file.read_bytes()
        digest = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
    else:
        digest = get_cached_digest(file) if len(blob) == 64 else blob
    if digest != blob:
        raise ValueError(f"its {file.name} is damaged; delete {file.resolve()}, and it is downloaded again")
    return file


def _resolve_pin(name: str, pin: Pin | None) -> Pin | None:
    return pin or next((default for default in DEFAULT_PINS if default.name == name), None)


def _verify_checksum(checksum: str, pin: Pin | None, path: Path) -> None:
    if pin and checksum != pin.checksum:
        download_hint = f"delete it, and the commit {pin.revision} is downloaded if the hub has it"
        fix = download_hint if pin.revision else "restore the original, or train again"
        raise ValueError(f"{path} is not what the model was trained with; {fix}")


def _compute_weights_checksum(directory: Path, weights: str) -> str:
    if not (files := select_files(list_files(directory), weights)[1]):
        raise ValueError(f"{directory} has no {weights}")
    return _combine_digests([get_cached_digest(directory / file) for file in files])


def _combine_digests(digests: Sequence[str]) -> str:
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
