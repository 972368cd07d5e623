"""Locating the weights of timm, torchvision and transformers backbones."""

from pathlib import Path
from typing import Any

from vrd.vision.pretrained.downloads import WEIGHTS_FILE
from vrd.vision.pretrained.sources import IMAGE_PROCESSOR_PATTERNS, Pin, Pretrained, find_local_files, find_pretrained


def find_backbone(name: str, weights: str = "", pin: Pin | None = None, allow_download: bool = True) -> Pretrained:
    """The weights file of a timm or torchvision model, or the directory of a transformers model."""
    # Prefer the pin's fully qualified name: a library may map a short name to other weights in a later version.
    name = pin.name if pin and pin.name else name
    library, _, model = name.partition("/")
    if library not in ("timm", "torchvision"):
        if weights:
            raise ValueError("the setting backbone_weights is for timm/ and torchvision/ backbones")
        return find_pretrained(name, pin, IMAGE_PROCESSOR_PATTERNS, allow_download=allow_download)
    if weights:
        return find_local_files(Path(weights), pin)
    return (_find_timm_weights if library == "timm" else _find_torchvision_weights)(model, pin, allow_download)


def get_torchvision_weights(name: str) -> Any:
    """The published weights of `MODEL` or `MODEL.TAG`."""
    from torchvision.models import get_model_weights

    model, _, tag = name.partition(".")
    return get_model_weights(model)[tag or "DEFAULT"]


def _find_timm_weights(name: str, pin: Pin | None, allow_download: bool) -> Pretrained:
    import timm

    if not (published := timm.get_pretrained_cfg(name)):
        raise ValueError("timm has no model of this name")
    if not published.hf_hub_id:
        raise ValueError("timm has no weights for it on the hub; name a file with the setting backbone_weights")
    file = "open_clip_model.safetensors" if "open_clip" in (published.hf_hub_filename or "") else WEIGHTS_FILE
    directory, found_pin = find_pretrained(published.hf_hub_id, pin, weights=file, allow_download=allow_download)
    full_name = ".".join(filter(None, [name.partition(".")[0], published.tag]))
    return Pretrained(directory / file, found_pin.model_copy(update={"name": f"timm/{full_name}"}))


def _find_torchvision_weights(name: str, pin: Pin | None, allow_download: bool) -> Pretrained:
    import torch

    published = get_torchvision_weights(name)
    file = Path(torch.hub.get_dir(), "checkpoints", Path(published.url).name)
    # The file name ends with a SHA-256 prefix, as in resnet18-f37072fd.pth.
    hash_prefix = file.stem.rpartition("-")[2]
    if allow_download and not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(published.url, str(file), hash_prefix=hash_prefix)
    checksum = find_local_files(file).pin.checksum
    if not checksum.startswith(pin.checksum if pin else hash_prefix):
        raise ValueError(f"{file} is damaged; delete it, and it is downloaded again")
    return Pretrained(file, Pin(name=f"torchvision/{name.partition('.')[0]}.{published.name}", checksum=checksum))
