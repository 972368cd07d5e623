"""The speed baseline: DETR-R50 as its model card runs it, at 800 px in float32. It prints each photo's objects.

python -m benchmarks.stock_detr PHOTO...
"""

import json
import sys

import torch
from PIL import Image

from vrd.vision.pretrained.device import load_from_hub

MODEL, MIN_SCORE = "facebook/detr-resnet-50", 0.9


def main() -> None:
    processor, model = (load_from_hub(name, MODEL) for name in ("AutoImageProcessor", "AutoModelForObjectDetection"))
    for path in sys.argv[1:]:
        photo = Image.open(path).convert("RGB")
        with torch.inference_mode():
            output = model(**processor(photo, return_tensors="pt"))
        (result,) = processor.post_process_object_detection(output, MIN_SCORE, [(photo.height, photo.width)])
        labels = [model.config.id2label[index] for index in result["labels"].tolist()]
        print(json.dumps({"image": path, "labels": labels, "boxes": result["boxes"].tolist()}))


if __name__ == "__main__":
    main()
