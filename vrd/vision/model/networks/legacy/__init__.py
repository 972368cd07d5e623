"""The network of vrd 0.1's default recipe, for the models that were saved with it."""

from vrd.vision.model.networks.legacy.network import LegacyNetwork

__all__ = ["LegacyNetwork"]
