"""A scene graph drawn on its photo, with its relations listed beside it."""

from PIL import Image, ImageDraw

from vrd.scene import SceneGraph
from vrd.vision.images.drawing_layout import (
    DARK_COLOR,
    LIGHT_COLOR,
    PHOTO_BRIGHTNESS,
    Layout,
    compute_layout,
    group_by_pair,
    load_font,
)
from vrd.vision.images.drawing_placement import compute_centers

LONG_SIDE, MIN_SIDE = 1000, 300
SUPERSAMPLING = 2  # Pillow does not antialias shapes.
LIST_FONT_SIZE, LINE_HEIGHT, MARGIN, MAX_LIST_ROWS = 15, 25, 18, 100
SCORE_COLOR = "#9aa4b2"

type Row = list[tuple[str, str]]
"""A line of the list, as (text, color) spans."""


def draw_graph(photo: Image.Image, graph: SceneGraph) -> Image.Image:
    scale = LONG_SIDE / max(photo.size)
    width, height = (max(1, round(side * scale)) for side in photo.size)
    image = Image.new("RGB", (max(width, MIN_SIDE), max(height, MIN_SIDE)), DARK_COLOR)
    image.paste(photo.resize((width, height), reducing_gap=2))
    layout = compute_layout(graph.resized(width, height), image.size, image)
    return _append_list(_draw_layout(image, layout), _build_rows(graph, layout))


def _draw_layout(image: Image.Image, layout: Layout) -> Image.Image:
    image = image.point(lambda value: round(value * PHOTO_BRIGHTNESS))
    large = image.resize((image.width * SUPERSAMPLING, image.height * SUPERSAMPLING), Image.Resampling.NEAREST)
    draw = ImageDraw.Draw(large, "RGBA")
    for points, color, width in layout.lines:
        draw.line((points * SUPERSAMPLING).ravel().tolist(), color, round(width * SUPERSAMPLING))
    for points, color in layout.arrowheads:
        draw.polygon((points * SUPERSAMPLING).ravel().tolist(), color, DARK_COLOR)
    for text in layout.texts:
        draw.rounded_rectangle((text.rectangle * SUPERSAMPLING).tolist(), 4 * SUPERSAMPLING, text.background)
    image = large.reduce(SUPERSAMPLING)
    draw = ImageDraw.Draw(image)
    for text in layout.texts:
        draw.text(compute_centers(text.rectangle).tolist(), text.text, text.color, load_font(text.font_size), "mm")
    return image


def _build_rows(graph: SceneGraph, layout: Layout) -> list[Row]:
    rows = [
        [
            (f"{score:.2f}   ", SCORE_COLOR),
            (layout.names[subject], layout.colors.get(subject, LIGHT_COLOR)),
            (f"  {predicate}  ", LIGHT_COLOR),
            (layout.names[target], layout.colors.get(target, LIGHT_COLOR)),
        ]
        for (subject, target), group in group_by_pair(graph).items()
        for predicate, score in group
    ]
    if rows[MAX_LIST_ROWS:]:
        rows[MAX_LIST_ROWS:] = [[(f"{len(rows) - MAX_LIST_ROWS:,} more", SCORE_COLOR)]]
    return rows or [[("No relations", SCORE_COLOR)]]


def _append_list(image: Image.Image, rows: list[Row]) -> Image.Image:
    font = load_font(LIST_FONT_SIZE)
    list_width = round(max(sum(font.getlength(text) for text, _ in row) for row in rows)) + 2 * MARGIN
    size = image.width + list_width, max(image.height, len(rows) * LINE_HEIGHT + 2 * MARGIN)
    canvas = Image.new("RGB", size, DARK_COLOR)
    canvas.paste(image)
    draw = ImageDraw.Draw(canvas)
    for index, row in enumerate(rows):
        left = float(image.width + MARGIN)
        for text, color in row:
            draw.text((left, MARGIN + index * LINE_HEIGHT), text, color, font)
            left += font.getlength(text)
    return canvas
