"""Functions that `vrd/__init__.py` injects, so that a low layer can call a high one without importing it."""

from collections.abc import Callable
from typing import Any

render_scene_html: Callable[[Any], str]
"""Renders a `SceneGraph` for a notebook. It reads the photo's file, and `scene.py` does no I/O."""
