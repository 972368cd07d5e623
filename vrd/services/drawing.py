"""Laying out a scene graph's drawing, for front ends that render it themselves."""

from vrd.vision.images.drawing_layout import DARK_COLOR, PHOTO_BRIGHTNESS, Layout, compute_layout

__all__ = ["DARK_COLOR", "PHOTO_BRIGHTNESS", "Layout", "compute_layout"]
