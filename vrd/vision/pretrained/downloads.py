"""Downloading hub models to the Hugging Face cache. A cached model needs no further request."""

import logging
from collections.abc import Collection, Iterator, Sequence
from fnmatch import filter as filter_names
from pathlib import Path

from vrd.runtime.overrides import share_override

WEIGHTS_FILE = "model.safetensors"
CONFIG_SUFFIXES = (".json", ".txt", ".model", ".spm", ".codes")
"""The extensions of configuration and vocabulary files. Code and pickles are never downloaded."""
TIMEOUT_SECONDS = 10
TIMEOUT_VARIABLES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
MAX_TIMEOUT_SECONDS = 24 * 3600  # The HTTP library raises OverflowError on a timeout above 24 days.

log = logging.getLogger(__name__)


def select_files(names: Collection[str], weights: str = WEIGHTS_FILE) -> tuple[list[str], list[str]]:
    """Split the file `names` into configuration files, and weights: one file, a full set of shards, or none."""
    config_files = sorted(name for name in names if name.endswith(CONFIG_SUFFIXES) and "/" not in name)
    shards = sorted(filter_names(names, "model-*-of-*.safetensors"))
    is_complete = shards and shards[0].endswith(f"-of-{len(shards):05}.safetensors")
    return config_files, [weights] if weights in names else shards if is_complete else []


def list_files(directory: Path) -> list[str]:
    return [file.name for file in directory.glob("*") if file.is_file()]


def find_cached_snapshots(name: str, revision: str, weights: str, required_patterns: Sequence[str]) -> Iterator[Path]:
    """The cached snapshot directories that have `weights` and, unless it is empty, a match for `required_patterns`.

    With `revision`, all commits are considered, that one first; otherwise only the cached head of the main branch.
    """
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    directories = sorted(repository.glob("snapshots/*/"), key=lambda path: (path.name != revision, path.name))
    if not revision:
        main_ref = repository / "refs/main"
        directories = [path for path in directories if main_ref.is_file() and path.name == main_ref.read_text().strip()]
    for directory in directories:
        names = list_files(directory)
        # Deleting a corrupt blob leaves a dangling symbolic link.
        if not all(file.exists() for file in directory.iterdir() if file.name.endswith(CONFIG_SUFFIXES)):
            continue
        has_required_file = not required_patterns or any(filter_names(names, pattern) for pattern in required_patterns)
        if has_required_file and select_files(names, weights)[1]:
            yield directory


def download_snapshot(name: str, revision: str, weights: str) -> Path:
    """Download `revision`, and return its snapshot directory.

    Uses the main branch if `revision` is empty or the hub lacks it, as mirrors do.
    """
    with _configure_hub_client():
        return _fetch_snapshot(name, revision, weights)


@share_override
def _configure_hub_client() -> Iterator[None]:
    """Disable the hub client's telemetry and its warning on every retry, and limit its timeouts."""
    from huggingface_hub import constants
    from huggingface_hub.utils.logging import get_logger  # importing it resets the level

    settings = {name: min(getattr(constants, name), MAX_TIMEOUT_SECONDS) for name in TIMEOUT_VARIABLES}
    settings["HF_HUB_DISABLE_TELEMETRY"] = True
    logger = get_logger()
    original_settings, original_level = {name: getattr(constants, name) for name in settings}, logger.level
    vars(constants).update(settings)
    logger.setLevel(logging.ERROR)
    yield
    vars(constants).update(original_settings)
    logger.setLevel(original_level)


def _fetch_snapshot(name: str, revision: str, weights: str) -> Path:
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

    hub = HfApi()
    try:
        # Unlike a download, this call is not retried, so an unreachable hub fails fast.
        info = hub.model_info(name, revision=revision or None, timeout=TIMEOUT_SECONDS)
    except OfflineModeIsEnabled:
        raise OSError("it is not on this machine, and HF_HUB_OFFLINE forbids fetching it") from None
    except Exception as error:  # The HTTP library behind the client changes between its versions.
        if not isinstance(error, HfHubHTTPError) or error.response.status_code not in (401, 403, 404):
            cause = summarize_error(error)
            raise OSError(f"it is not on this machine, and {hub.endpoint} cannot be reached ({cause})") from None
        if revision:
            return _fetch_snapshot(name, "", weights)
        raise OSError(
            f"it is neither a local path nor a public model at {hub.endpoint}; "
            "check the name or, for a private or gated model, run `hf auth login`"
        ) from None
    config_files, weight_files = select_files([file.rfilename for file in info.siblings or ()], weights)
    if not weight_files:
        raise OSError(f"it has no {weights}, and vrd reads no pickled weights from a hub")
    log.info("Downloading %s", name)
    try:
        # Unlike snapshot_download, this fetches the weights last, so a snapshot that has them is complete.
        files = [hub.hf_hub_download(name, file, revision=revision or None) for file in config_files + weight_files]
    except Exception as error:
        raise OSError(f"its download was interrupted ({summarize_error(error)}); run the command again") from None
    return Path(files[-1]).parent


def summarize_error(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
