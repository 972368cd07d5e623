"""Names that distinguish a graph's objects in tables and drawings."""

from collections import Counter
from collections.abc import Sequence


def number_duplicates(labels: Sequence[str]) -> list[str]:
    """`labels` with a number appended to those that repeat."""
    totals, seen_counts = Counter(labels), Counter[str]()
    names = []
    for label in labels:
        seen_counts[label] += 1
        names.append(f"{label} {seen_counts[label]}" if totals[label] > 1 else label)
    return names
