"""Object detectors, which map photos to scene graphs without relations."""

from vrd.vision.detection.detector import Detector, is_detector_backbone

__all__ = ["Detector", "is_detector_backbone"]
