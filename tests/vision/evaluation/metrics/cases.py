"""Builders for small test cases."""

from vrd.scene import SceneGraph
from vrd.vision.datasets import Dataset
from vrd.vision.evaluation.tasks import Task

PROTOCOL_TASKS = [task for task in Task if task is not Task.GRAPH]
MAN, HORSE, HAT = ("man", (0, 0, 100, 100)), ("horse", (200, 0, 300, 100)), ("hat", (0, 200, 100, 300))


def build_graph(image, *relations):
    """Relations are (subject, predicate, object), best first, and an object is (label, box)."""
    objects = list(dict.fromkeys(end for subject, _, target in relations for end in (subject, target)))
    return SceneGraph(
        image,
        400,
        400,
        labels=[label for label, _ in objects],
        boxes=[box for _, box in objects],
        pairs=[(objects.index(subject), objects.index(target)) for subject, _, target in relations],
        predicates=[predicate for _, predicate, _ in relations],
        relation_scores=[-rank for rank in range(len(relations))],
    )


def build_dataset(*test, train=(), val=(), **fields):
    return Dataset("toy", splits={"train": train, "val": val, "test": test}, **fields)


def build_wrong_relations(count, subject=MAN, target=HORSE):
    """`count` relations with incorrect predicates for one pair."""
    return [(subject, f"wrong {number}", target) for number in range(count)]


def build_unannotated_relations(count):
    """`count` relations between pairs that are not annotated."""
    return [(("kite", (0, 0, 9, 9 + number)), "on", HAT) for number in range(count)]
