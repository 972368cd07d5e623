"""Rendering a scene graph as HTML for notebooks: an SVG of its boxes and relations over the photo, if available."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from html import escape
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageOps

from vrd.errors import VrdError
from vrd.services.drawing import DARK_COLOR, PHOTO_BRIGHTNESS, Layout, compute_layout
from vrd.services.photo_files import open_photo

if TYPE_CHECKING:
    from vrd.scene import SceneGraph

LONG_SIDE = 640
MAX_TABLE_ROWS = 30
MATHJAX_IGNORE_CLASSES = "tex2jax_ignore mathjax_ignore"
"""Stops MathJax from typesetting the text between two dollar signs."""


def downscale_photo(photo: Image.Image) -> Image.Image:
    """A copy of `photo` whose longer side is at most `LONG_SIDE`."""
    return ImageOps.contain(photo, (LONG_SIDE, LONG_SIDE)) if max(photo.size) > LONG_SIDE else photo.copy()


def render_graph_html(graph: SceneGraph) -> str:
    """The SVG, followed by a table of the relations."""
    photo = graph.photo or _open_photo_if_readable(graph.image)
    extent = photo.size if photo else graph.boxes.reshape(-1, 2).max(0, initial=1).round().astype(int).tolist()
    width, height = (graph.width, graph.height) if graph.width and graph.height else extent
    scale = LONG_SIDE / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    scaled = replace(graph, width=width, height=height).resized(*size)
    shapes = _render_layout(compute_layout(scaled, size, photo.resize(size).convert("RGB") if photo else None))
    attributes = f'width="{size[0]}" height="{size[1]}"'
    style = f'preserveAspectRatio="none" opacity="{PHOTO_BRIGHTNESS}"'
    image = f'<image {attributes} {style} href="{_encode_data_url(photo)}"/>' if photo else ""
    return (
        f'<div class="{MATHJAX_IGNORE_CLASSES}">'
        f'<svg xmlns="http://www.w3.org/2000/svg" {attributes} viewBox="0 0 {size[0]} {size[1]}" '
        f'style="max-width:100%;height:auto;background:{DARK_COLOR}" font-family="DejaVu Sans,sans-serif" '
        f'text-anchor="middle"><title>{escape(graph.image)}</title>{image}{"".join(shapes)}</svg>'
        f"{_render_table(graph)}</div>"
    )


def _render_layout(layout: Layout) -> Iterator[str]:
    for points, color, width in layout.lines:
        yield f'<polyline points="{_format_points(points)}" fill="none" stroke="{color}" stroke-width="{width}"/>'
    for points, color in layout.arrowheads:
        yield f'<polygon points="{_format_points(points)}" fill="{color}"/>'
    for text, (x1, y1, x2, y2), color, background, font_size in layout.texts:
        yield f'<rect x="{x1:g}" y="{y1:g}" width="{x2 - x1:g}" height="{y2 - y1:g}" rx="4" fill="{background}"/>'
        position = f'x="{(x1 + x2) / 2:g}" y="{(y1 + y2) / 2:g}" dominant-baseline="central"'
        yield f'<text {position} font-size="{font_size}" fill="{color}">{escape(text)}</text>'


def _format_points(points: Iterable[Sequence[float]]) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points)


def _render_table(graph: SceneGraph) -> str:
    rows = [[*triplet, f"{score:.2f}"] for triplet, score in zip(graph.triplets(), graph.relation_scores, strict=True)]
    if rows[MAX_TABLE_ROWS:]:
        rows[MAX_TABLE_ROWS:] = [[f"{len(rows) - MAX_TABLE_ROWS} more"]]
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows or [["No relations"]])
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>"


def _open_photo_if_readable(image: str) -> Image.Image | None:
    with suppress(VrdError):
        return open_photo(Path(image))
    return None


def _encode_data_url(photo: Image.Image) -> str:
    content = BytesIO()
    downscale_photo(photo).convert("RGB").save(content, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
