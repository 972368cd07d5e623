"""The relation networks. Each defines its layers, its loss and its scoring function."""

from vrd.vision.model.networks.dsr import Dsr
from vrd.vision.model.networks.legacy import LegacyNetwork
from vrd.vision.model.networks.multilabel import MultiLabelNetwork
from vrd.vision.model.networks.network import Network, NetworkConfig
from vrd.vision.model.networks.ronnie import Ronnie

__all__ = ["NETWORKS", "Network", "NetworkConfig"]

NETWORKS: dict[str, type[Network]] = {
    "multilabel": MultiLabelNetwork,
    "default": LegacyNetwork,
    "ronnie": Ronnie,
    "dsr": Dsr,
}
