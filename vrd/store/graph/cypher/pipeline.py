"""The Ladybug clauses of a query so far, with the columns and the row order that they leave."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from vrd.store.graph.cypher.values import COLUMN, RANDOM, Value, create_name

PROPERTY = re.compile(r"v_\d+\.`\w+`")


class SortKey(NamedTuple):
    column: str
    is_descending: bool


class Pipeline:
    """Ladybug has no correlated subqueries beyond one MATCH, so others are inlined, grouped by the outer columns."""

    def __init__(self) -> None:
        self.clauses: list[str] = []
        self.columns: list[str] = []
        self.outer_columns: list[str] = []
        self.row_condition: str | None = None
        """While it is set, rows that fail are kept and marked by this column, so that no outer row is lost."""
        self.order: list[SortKey] = []
        """Neo4j keeps the order of an ORDER BY through later clauses. Ladybug's joins do not, so the keys are kept."""
        self.is_sorted = True
        self._foldable_columns: set[str] = set()
        """Computed columns, which Ladybug may simplify to constants."""

    def add_clause(self, text: str, columns: Iterable[str] = (), *, keeps_order: bool = True) -> None:
        self.clauses.append(text)
        self.columns += columns
        self.is_sorted &= keeps_order

    def add_projection(self, expressions: Mapping[str, str] | None = None, suffix: str = "") -> None:
        """A WITH of the current columns, and of new ones from `expressions`."""
        expressions = expressions or {}
        self._foldable_columns.update(name for name, text in expressions.items() if not PROPERTY.fullmatch(text))
        items = [*self.columns, *(f"{text} AS {name}" for name, text in expressions.items())]
        if not items:  # before the first clause
            items = [f"true AS {create_name('unused')}"]
        keeps_order = not re.search(r"\b(EXISTS|COUNT) \{", f"{items}{suffix}")
        self.add_clause(f"WITH {', '.join(items)}{suffix}", expressions, keeps_order=keeps_order)

    def add_aggregation(self, aggregates: Mapping[str, str]) -> None:
        """Group by the current columns. This also serves for DISTINCT, which Ladybug skips if its keys are constant."""
        aggregates = aggregates or {create_name("v"): "count(*)"}
        self.add_projection(aggregates)
        self._foldable_columns -= aggregates.keys()
        self.is_sorted = False

    def store_values(self, values: Iterable[Value]) -> list[Value]:
        """The same values, with a column for each that is neither a column nor a constant."""
        expressions: dict[str, str] = {}
        stored = [self._assign_column(value, expressions) for value in values]
        if expressions:
            self.add_projection(expressions)
        return stored

    def _assign_column(self, value: Value, expressions: dict[str, str]) -> Value:
        """`value` as a column, which is added to `expressions` if it is new."""
        if value.is_constant or value.text in self.columns:
            return value
        same = (name for name, text in expressions.items() if text == value.text and RANDOM not in text)
        name = next(same, None) or create_name("v")
        expressions[name] = value.text
        return replace(value, text=name, parts=None, is_pattern_variable=False)

    def find_required_columns(self, texts: Iterable[str]) -> list[str]:
        """The columns that `texts` or the pipeline's own state refer to."""
        required = {*COLUMN.findall(" ".join(texts)), *self.outer_columns, self.row_condition}
        required.update(key.column for key in self.order)
        return [column for column in self.columns if column in required]

    def keep_columns(self, texts: Iterable[str]) -> None:
        """Drop the columns that `texts` do not use. One non-constant column stays, or Ladybug would ignore a LIMIT."""
        required = self.find_required_columns(texts)
        if self._foldable_columns.issuperset(required):
            required += [column for column in self.columns if column not in self._foldable_columns][:1]
        self.columns = required

    def add_filter(self, condition: str) -> None:
        if self.row_condition:
            self.set_row_condition(f"coalesce({self.row_condition} AND {condition}, false)")
        else:
            self.add_projection(suffix=f" WHERE {condition}")

    def set_row_condition(self, condition: str) -> None:
        self.row_condition = create_name("v")
        self.add_projection({self.row_condition: condition})

    def sort_rows(self, skip: int = 0, limit: int | None = None) -> None:
        """Restore the order, if it was lost, and apply `skip` and `limit` to all rows."""
        if (skip or limit is not None) and self._foldable_columns.issuperset(self.columns):  # see `keep_columns`
            self.add_clause(f"UNWIND [1] AS {(column := create_name('v'))}", [column])
        suffix = ""
        if self.order and not self.is_sorted:
            suffix = " ORDER BY " + ", ".join(key.column + " DESC" * key.is_descending for key in self.order)
        if skip or (suffix and limit is None):  # Ladybug refuses an ORDER BY without either
            suffix += f" SKIP {skip}"
        if limit is not None:
            suffix += f" LIMIT {limit}"
        if suffix:
            self.add_projection(suffix=suffix)
        self.is_sorted = True

    @contextmanager
    def merge_equal_rows(self) -> Iterator[None]:
        """Inside the block the current columns identify a row. Afterwards each is repeated as often as before."""
        if not self.clauses:
            yield
            return
        row_count = create_name("v")
        self.add_aggregation({row_count: "count(*)"})
        yield
        repetition = create_name("v")
        self.add_clause(f"UNWIND range(1, {row_count}) AS {repetition}", [repetition])
        self.columns.remove(row_count)
