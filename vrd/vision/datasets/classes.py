"""Reading the class names for a detector's class ids."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from vrd.errors import VrdError
from vrd.io.files import read_text
from vrd.io.read_errors import translate_parse_errors
from vrd.scene import normalize_name
from vrd.vision.datasets.coco import read_index

YAML_SUFFIXES = (".yaml", ".yml")
MAX_YAML_CHARACTERS = 1_000_000
NUMBERED_LINE = re.compile(r"(\d+)(?:[:,;.)]\s*|\s+)(.+)")
COCO = "coco"
"""The value of --classes that selects COCO's 80 classes instead of a file."""

# COCO's ids start at 1; "-" marks an unused id.
_COCO_NAMES = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, -,
stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, -, backpack,
umbrella, -, -, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove,
skateboard, surfboard, tennis racket, bottle, -, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich,
orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, -, dining table, -, -, toilet,
-, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, -, book, clock, vase,
scissors, teddy bear, hair drier, toothbrush"""
COCO_CLASSES = {index: name for index, name in enumerate(map(str.strip, _COCO_NAMES.split(",")), 1) if name != "-"}


def read_classes(file: Path) -> dict[int, str]:
    """Class names by id, from a data.yaml, a text file or COCO categories. Lists are numbered from 0."""
    if str(file) == COCO:
        return dict(enumerate(COCO_CLASSES.values()))
    if not file.is_file():
        raise VrdError(f"{file} is not a file of class names")
    with translate_parse_errors(file, "a list of classes"):
        if file.suffix.lower() in YAML_SUFFIXES:
            names = read_yaml(file)["names"]
            if isinstance(names, str):
                raise ValueError("'names' must be a list, or a mapping from ids to names")
        elif file.suffix.lower() == ".json":
            labels = read_index(file).labels
            names = [labels[key] for key in sorted(labels, key=int)]
        else:
            names = _parse_class_lines([line.strip() for line in read_text(file).strip().splitlines()])
        if not names:
            raise ValueError("it is empty")
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(class_id): normalize_name("name", name) for class_id, name in numbered}


def _parse_class_lines(lines: Sequence[str]) -> Sequence[str]:
    """The class names in `lines`, without their numbers if the lines are numbered from 0."""
    if not all(lines):
        raise ValueError("it has an empty line, which makes the class ids ambiguous")
    numbered = [match for match in map(NUMBERED_LINE.fullmatch, lines) if match]
    numbers = [int(match[1]) for match in numbered]
    if lines[1:] and numbers == list(range(1, len(lines) + 1)):
        raise ValueError("its lines count from 1, but class ids from 0; remove the numbers, or write a data.yaml")
    return [match[2] for match in numbered] if numbers == list(range(len(lines))) else lines


def read_yaml(file: Path) -> dict[str, Any]:
    """Parse `file` with every scalar as a string, so that a class named `no` or `007` is unchanged."""
    if len(text := read_text(file)) > MAX_YAML_CHARACTERS:
        raise VrdError(f"{file} exceeds the limit of {MAX_YAML_CHARACTERS:,} characters for YAML")
    with translate_parse_errors(file, "valid YAML", yaml.YAMLError):
        try:
            content = yaml.load(text.replace("\N{NO-BREAK SPACE}", " "), yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
            raise ValueError(f"{line}{error.problem}") from None
    return content if isinstance(content, dict) else {}
