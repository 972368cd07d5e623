"""Scene graphs in JSON and JSON Lines files."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from vrd.io.files import write_atomically
from vrd.io.json_stream import open_json
from vrd.scene import SceneGraph


def read_graphs(path: Path | str) -> Iterator[SceneGraph]:
    """Stream a file of scene graphs: JSON Lines, or a JSON array."""
    with open_json(Path(path), "a scene graph") as stream:
        yield from map(SceneGraph.from_dict, stream.iterate_records())


def write_graphs(graphs: Iterable[SceneGraph], path: Path | str) -> None:
    """Write scene graphs as JSON Lines. The file is replaced atomically."""
    with write_atomically(Path(path)) as temporary_file, temporary_file.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(graph.to_dict(), ensure_ascii=False) + "\n" for graph in graphs)
