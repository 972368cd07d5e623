"""The default network: a text prior over predicates, updated by visual evidence, with several predicates per pair."""

from vrd.vision.model.networks.multilabel.network import MultiLabelNetwork

__all__ = ["MultiLabelNetwork"]
