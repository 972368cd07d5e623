"""The variables and context available to an expression."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from cypherast import ast
from cypherast.ast import AstNode

from vrd.store.graph.cypher.parser import iterate_nodes
from vrd.store.graph.cypher.values import Value


class ClausesRequiredError(Exception):
    """An expression needs clauses before the current one, where none can be added. Its argument names the construct."""


class Subqueries(Protocol):
    """Breaks the cycle between the translations of expressions and of clauses."""

    def translate_subquery(self, subquery: AstNode, scope: Scope) -> Value: ...
    def find_endpoint(self, relationship: Value, is_start: bool, scope: Scope) -> Value: ...


@dataclass
class Context:
    """The state of one query's translation."""

    user_parameters: Mapping[str, Any]
    get_statistic: Callable[[str], int]
    parameters: dict[str, Any] = field(default_factory=dict)
    """The parameters of the translated query."""
    random_call_count: int = 0


class Substitution(NamedTuple):
    node: AstNode
    value: Value


@dataclass(frozen=True)
class Scope:
    context: Context
    subqueries: Subqueries
    variables: Mapping[str, Value] = field(default_factory=dict)
    imported: Mapping[str, Value] = field(default_factory=dict)
    """A subquery's outer variables, which a WITH does not remove."""
    substitutions: Mapping[str, Substitution] = field(default_factory=dict)
    """Grouping keys and aggregates that are already computed, by the `repr` of their expression."""
    can_add_clauses: bool = True
    is_in_lambda: bool = False

    def bind_variables(self, variables: Mapping[str, Value]) -> Scope:
        changed = {name for name, value in variables.items() if self.variables.get(name) != value}
        substitutions = {
            key: substitution
            for key, substitution in self.substitutions.items()
            if not any(
                isinstance(node, ast.Identifier) and node.this in changed for node in iterate_nodes(substitution.node)
            )
        }
        return replace(self, variables={**self.variables, **variables}, substitutions=substitutions)
