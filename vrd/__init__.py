"""Scene graphs for photos, from a model that learns relations by reading."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from vrd import hooks

if TYPE_CHECKING:
    from vrd.errors import VrdError
    from vrd.io.scene_files import read_graphs, write_graphs
    from vrd.scene import SceneGraph
    from vrd.settings import Settings
    from vrd.vision.datasets import Selection
    from vrd.workspace import Workspace

# ONNX Runtime sends telemetry to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["SceneGraph", "Selection", "Settings", "VrdError", "Workspace", "read_graphs", "write_graphs"]

_MODULES = {
    "SceneGraph": "scene",
    "Selection": "vision.datasets",
    "Settings": "settings",
    "VrdError": "errors",
    "Workspace": "workspace",
    "read_graphs": "io.scene_files",
    "write_graphs": "io.scene_files",
}


def _render_scene_html(graph: SceneGraph) -> str:
    from vrd.workspace.notebook import render_graph_html

    return render_graph_html(graph)


# This file runs before any submodule, so the hook is set however a `SceneGraph` is imported or unpickled.
hooks.render_scene_html = _render_scene_html

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        """Every command imports this package, so each public name is imported on first use."""
        if name not in __all__:
            raise AttributeError(f"module 'vrd' has no attribute {name!r}")
        return getattr(import_module(f"vrd.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
