"""A join order for a pattern that starts at one known node, where Ladybug's planner takes longer than the query."""

from collections.abc import Sequence
from typing import NamedTuple


class Hop(NamedTuple):
    name: str
    table: str
    source: str
    target: str


def estimate_fan_out(hop: Hop, joined: set[str]) -> int:
    """A rank: 0 for a hop that closes a cycle, 1 for one that stays near its image, 2 for one out of a hub."""
    if hop.source in joined and hop.target in joined:
        return 0
    is_from_hub = hop.table == "PREDICATE" or (hop.table in ("INSTANCE_OF", "HAS_TAG") and hop.target in joined)
    return 1 + is_from_hub


def build_join_hint(start: str, hops: Sequence[Hop]) -> str | None:
    """A left-deep join tree from `start`, by least fan-out. None if `hops` are not connected."""
    tree, joined, pending = start, {start}, list(hops)
    while pending:
        if not (reachable := [hop for hop in pending if joined & {hop.source, hop.target}]):
            return None
        hop = min(reachable, key=lambda candidate: estimate_fan_out(candidate, joined))
        pending.remove(hop)
        for name in (hop.name, *({hop.source, hop.target} - joined)):
            tree = f"({tree} JOIN {name})"
        joined |= {hop.source, hop.target}
    return tree
