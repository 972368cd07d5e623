"""A compact notation for stored photos."""

from vrd.scene import SceneGraph
from vrd.store.scenes.writing import StoredPhoto


def build_photo(name, *statements, score=0.5, box=(0, 0, 10, 10), **fields):
    """A statement is "man/ride/horse", or a label alone. "man#2" is another man."""
    parts = [statement.split("/") for statement in statements]
    object_names = list(dict.fromkeys(object_name for part in parts for object_name in part[::2]))
    triplets = [part for part in parts if part[1:]]
    graph = SceneGraph(
        name,
        100,
        100,
        labels=[object_name.partition("#")[0] for object_name in object_names],
        boxes=[box] * len(object_names),
        pairs=[(object_names.index(subject), object_names.index(target)) for subject, _, target in triplets],
        predicates=[predicate for _, predicate, _ in triplets],
        relation_scores=[score] * len(triplets),
    )
    return StoredPhoto(name, f"/photos/{name}.jpg", graph, **fields)
