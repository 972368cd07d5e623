"""Strings that are syntax in some file format, query language or terminal, and a workspace that contains them."""

from vrd.scene import SceneGraph
from vrd.store.scenes.writing import StoredPhoto, store_predictions

XML_SAFE_STRINGS = [
    'it\'s "quoted" `too`',
    "back\\slash \\u0041 \\",
    "<img src=x onerror=alert(1)>&amp;]]>",
    "x'}) DETACH DELETE i //",
    "'; DROP TABLE images; --",
    "$source $x$ {x} %s %(x)s :x ?",
    '{"a": 1}',
    "[1, 2]",
    "null",
    "__proto__",
    "helmet (1=yes)",
    "\N{RIGHT-TO-LEFT OVERRIDE}turned \N{RIGHT-TO-LEFT ISOLATE}שלום",
    "two\nlines\r=1+1\tand\N{LINE SEPARATOR}more\x85",
    "=1+1",
    "@SUM(A1)",
    "-2+3",
    " =1+1",
    "馬に乗る 🐎 e\N{COMBINING ACUTE ACCENT}",
    "long " * 150 + "end",
]
SPECIAL_STRINGS = [*XML_SAFE_STRINGS, "\x1b[2J\x1b]0;title\x07\x9b31m\x08\x7f\ufffe"]


def store_special_strings(store, texts=SPECIAL_STRINGS):
    """Store one photo per text, used in its path, a label, a predicate and its metadata. The last names the model."""
    boxes, photos = [[0, 0, 10, 10]] * 3, []
    for number, text in enumerate(texts):
        path = f"/photos/{number:02} {text}.jpg"
        graph = SceneGraph(path, 20, 20, ["man", "horse", text], boxes, None, [(0, 1), (0, 2)], [text, "hold"])
        photos.append(StoredPhoto(f"p{number}", path, graph, metadata={"note": text, text: "yes"}))
    store_predictions(store, texts[-1], photos)
    store.update_graph()
    return photos
