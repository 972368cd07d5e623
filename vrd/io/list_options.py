"""Options whose value is a list, given comma-separated, repeated, or both."""

from collections.abc import Iterable


def parse_list_option(values: Iterable[str]) -> list[str]:
    """The comma-separated items of all `values`, stripped, without empty ones."""
    return [item for value in values for item in map(str.strip, value.split(",")) if item]
